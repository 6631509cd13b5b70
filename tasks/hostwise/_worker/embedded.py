"""The private Redis server under `--out`. The first command to need it starts it, and it ends with the last."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from socket import AF_UNIX
from socket import socket as Socket  # noqa: N812
from typing import IO, cast
from urllib.parse import quote, unquote, urlsplit

from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, BusyLoadingError, RedisError, ResponseError
from redis.retry import Retry

from hostwise._errors import HostwiseError, UsageError
from hostwise._permissions import make_private_folders, private_opener
from hostwise._worker.append_only_file import cut_zero_tails, drop_history

_SERVERS = ("redis-server", "valkey-server")
# A socket's path has about 100 bytes, and goes into the URLs of two libraries that unquote differently.
_PLAIN_FOLDER = re.compile(r"[\w/.-]{1,70}", re.ASCII)
_CRAWL_LOCK_PATIENCE = 2.0
_CHECK_EVERY = 1.0


def state_folder(out: str | os.PathLike[str]) -> Path:
    return Path(out).absolute() / "state"


def find_server() -> str:
    # The bootstrap script may have put one beside the interpreter.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    for name in _SERVERS:
        if found := shutil.which(name, path=path):
            return found
    command = "conda install -c conda-forge redis-server"
    if shutil.which("brew"):
        command = "brew install redis"
    elif Path("/etc/debian_version").exists():
        command = "sudo apt-get install redis-server"
    raise HostwiseError(f"no redis-server or valkey-server on PATH: run `{command}`, or give --redis URL")


def forget_history(url: str) -> None:
    """If `url` is that of an embedded server, whoever started it, take all that was deleted off its disk."""
    parts = urlsplit(url)
    socket = unquote(parts.path)
    if parts.scheme != "unix" or not Path(socket).match("hostwise-*/redis.sock"):
        return
    with _client(socket) as client:
        try:
            folder = Path(cast(dict[str, str], client.config_get("dir"))["dir"])
            if (folder / "socket").read_text() != socket:
                return
        except (ResponseError, AuthenticationError, OSError):
            return  # somebody else's server, with a socket that is named like ours
        try:
            drop_history(client, folder)
        except (HostwiseError, RedisError, OSError) as error:
            raise HostwiseError(f"what was deleted is still in the files of {folder}: {error}") from None


class EmbeddedServer:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.folder = state_folder(out)
        self._guardian: subprocess.Popen[bytes] | None = None
        self._next_check = time.monotonic() + _CHECK_EVERY
        try:
            make_private_folders(self.folder.parent)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with contextlib.suppress(OSError):  # A copy or an unpacked archive may have lost the mode.
                self.folder.chmod(0o700)
            self.users_lock = self._open("users.lock")
        except OSError as error:
            raise UsageError(f"cannot keep the state in {self.folder}: {error.strerror}") from None
        try:
            fcntl.flock(self.users_lock, fcntl.LOCK_SH)
            with self._open("start.lock") as start_lock:
                fcntl.flock(start_lock, fcntl.LOCK_EX)
                self._socket = self._running_socket() or self._start()
        except BaseException:
            self.users_lock.close()
            raise
        self.url = f"unix://{quote(self._socket)}"

    @property
    def is_fresh(self) -> bool:
        """We started the server, so no worker of an earlier run is alive."""
        return self._guardian is not None

    def check(self) -> None:
        """Raise if the server cannot write to its disk. It then answers reads as ever, and refuses all work."""
        if time.monotonic() < self._next_check:
            return
        try:
            with _client(self._socket) as client:
                client.ping()
        except ResponseError as error:
            cause = str(error).rpartition(": ")[2]
            raise HostwiseError(
                f"the state in {self.folder} cannot be written: {cause}. Make room, and the same command resumes"
            ) from None
        self._next_check = time.monotonic() + _CHECK_EVERY

    @contextlib.contextmanager
    def sole_crawl(self) -> Iterator[None]:
        with self._open("crawl.lock") as lock:
            gives_up_at = time.monotonic() + _CRAWL_LOCK_PATIENCE
            while not _try_lock(lock):
                if time.monotonic() > gives_up_at:
                    raise UsageError(f"another crawl is running in {self.folder.parent}; `hostwise enqueue` adds to it")
                time.sleep(0.1)
            yield

    def has_running_crawl(self) -> bool:
        with self._open("crawl.lock") as lock:
            return not _try_lock(lock)

    def close(self) -> None:
        if self.users_lock.closed:
            return
        # The guardian would do this too, but our caller may expect the server to be gone when we return.
        self.users_lock.close()
        with self._open("users.lock") as lock, _client(self._socket) as client:
            if _try_lock(lock):
                with contextlib.suppress(RedisError):
                    client.shutdown()
            elif _try_lock(lock, fcntl.LOCK_SH):
                return  # others still use it
            else:
                fcntl.flock(lock, fcntl.LOCK_SH)  # the guardian was quicker, and is stopping it
        if self._guardian:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._guardian.wait(5)

    def _open(self, name: str, mode: str = "ab") -> IO[bytes]:
        return open(self.folder / name, mode, opener=private_opener)

    def _running_socket(self) -> str | None:
        try:
            socket = (self.folder / "socket").read_text()
            with _client(socket) as client:
                _await_loading(client)
                folder = cast(dict[str, str], client.config_get("dir"))["dir"]
            # A copy of the folder must not reach the original's server.
            return socket if self.folder.samefile(folder) else None
        except (OSError, RedisError):
            return None

    def _remove_dead_socket(self) -> None:
        """What a guardian that was killed has left behind."""
        with contextlib.suppress(OSError), Socket(AF_UNIX) as probe:
            path = Path((self.folder / "socket").read_text())
            if path.is_socket() and probe.connect_ex(os.fspath(path)) == errno.ECONNREFUSED:
                path.unlink()
                path.parent.rmdir()

    def _start(self) -> str:
        server = find_server()
        self._remove_dead_socket()
        _part_from_hard_links(self.folder)
        cut_zero_tails(self.folder)
        # Not under `--out`, whose path may be too long for a socket.
        is_plain = _PLAIN_FOLDER.fullmatch(tempfile.gettempdir())
        socket_folder = tempfile.mkdtemp(prefix="hostwise-", dir=None if is_plain else "/tmp")
        socket, log_file = f"{socket_folder}/redis.sock", self.folder / "redis.log"
        with self._open("socket", "wb") as note:
            note.write(socket.encode())
        options = {"port": 0, "unixsocket": socket, "unixsocketperm": 700, "dir": self.folder, "save": ""}
        options |= {"appendonly": "yes", "appendfsync": "everysec", "maxmemory-policy": "noeviction"}
        command = [server, *(word for name, value in options.items() for word in (f"--{name}", str(value)))]
        guardian = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guardian.py"))]
        with self._open(log_file.name, "wb") as output:
            self._guardian = subprocess.Popen(
                [*guardian, str(self.folder / "users.lock"), socket_folder, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                umask=0o077,
            )
        while self._guardian.poll() is None:
            with contextlib.suppress(RedisError), _client(socket) as client:
                _await_loading(client)
                return socket
            time.sleep(0.01)
        last_line = log_file.read_text(errors="replace").strip().rpartition("\n")[2]
        raise HostwiseError(f"{server} did not start: {last_line} (see {log_file})")


def _part_from_hard_links(folder: Path) -> None:
    """After `cp -al`, whatever a copy appended to its state would happen to the original too."""
    for path in list(folder.rglob("*")):
        if path.is_file() and path.stat().st_nlink > 1 and path.suffix != ".lock":  # Others may be holding those.
            os.replace(shutil.copy(path, folder / "temp-copy"), path)


def _client(socket: str) -> Redis:
    return Redis(unix_socket_path=socket, protocol=2, retry=Retry(NoBackoff(), 0), decode_responses=True)


def _await_loading(client: Redis) -> None:
    while True:
        try:
            client.ping()
            return
        except BusyLoadingError:
            time.sleep(0.05)
        except ResponseError:
            return  # it is up, but its disk is full


def _try_lock(file: IO[bytes], kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
