"""Runs the embedded server for as long as any process uses it, however those processes end.

Users hold a shared lock, which the kernel drops even at `kill -9`. This file is run by path and imports only the
standard library, so that it starts in milliseconds.
"""

import fcntl
import shutil
import subprocess
import sys
import threading


def main(users_lock: str, socket_folder: str, *command: str) -> None:
    server = subprocess.Popen(command)

    def stop_when_unused() -> None:
        fcntl.flock(lock, fcntl.LOCK_EX)
        server.terminate()

    # Held until the server has ended, so that the next user waits instead of opening its files too soon.
    with open(users_lock, "rb") as lock:
        threading.Thread(target=stop_when_unused, daemon=True).start()
        server.wait()
        shutil.rmtree(socket_folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
