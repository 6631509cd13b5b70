"""Reads a supervisor's flags, and answers with the settings that they now give, or with what is wrong."""

import os
import pickle
import sys

from hostwise._errors import HostwiseError
from hostwise._worker.joining import users_app
from hostwise._worker.machine import WorkerFlags
from hostwise._worker.sending import check_broker


def main() -> None:
    flags: WorkerFlags = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as answer:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the user's code may print
        try:
            settings = flags.checked_settings()
            # A worker counts as ready before it has reached its broker.
            if settings.redis or settings.broker or settings.app:
                check_broker(settings, users_app(settings))
            pickle.dump(settings, answer)
        except HostwiseError as error:
            pickle.dump(HostwiseError(str(error)), answer)
    os._exit(0)  # whatever threads the user's code has started


if __name__ == "__main__":
    main()
