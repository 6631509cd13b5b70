"""Where an export goes: a file, a stream or a folder."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hostwise._errors import StorageError, UsageError
from hostwise._permissions import private_opener

Target = str | os.PathLike[str] | IO[bytes]

_BINARY = ("parquet", "wacz")
_DESCRIPTORS = ("/dev/std", "/dev/fd/", "/proc/")


def folder_of(to: Target, format: str) -> Path:
    if not isinstance(to, str | os.PathLike):
        raise UsageError(f"the format `{format}` needs a folder to write to (--to)")
    return Path(to)


@contextmanager
def stream_to(to: Target, format: str) -> Iterator[IO[bytes]]:
    """A stream that was given stays open."""
    if isinstance(to, str | os.PathLike):
        with replacing(Path(to)) as stream:
            yield stream
    elif format in _BINARY and to.isatty():
        raise UsageError(f"the format `{format}` is not for a terminal: name a file (--to)")
    else:
        yield to


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Readers see the old file or the new one, never half of it."""
    # /dev/stdout may lead to a file, which the shell has open.
    is_special = os.path.abspath(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file())
    file = Path(os.path.realpath(path))  # A symbolic link stays one.
    draft = path if is_special else file.with_name(f".{file.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(draft, "wb", opener=private_opener) as stream:
            yield stream
        if not is_special:
            draft.replace(file)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_special:
            draft.unlink(missing_ok=True)
