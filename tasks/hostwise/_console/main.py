"""The entry point of a supervised Flower. It stops when its standard input closes."""

import os

from hostwise._worker import lifeline


def main() -> None:
    # Flower holds nothing that needs saving, and its threads would retry a lost broker for ever.
    lifeline.when_cut(lambda: os._exit(0))

    from hostwise._console.server import serve
    from hostwise._errors import HostwiseError
    from hostwise._settings.sources import worker_settings
    from hostwise._worker.deployment import Deployment

    try:
        serve(Deployment(worker_settings(), create=False), on_ready=lifeline.say_ready)
    except HostwiseError as error:
        raise SystemExit(f"hostwise: {error}") from None
    os._exit(0)


if __name__ == "__main__":
    main()
