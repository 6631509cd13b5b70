"""Bodies as a folder of files."""

import contextlib
import hashlib
import mimetypes
import os
import re
import unicodedata
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from hostwise._archive.blobs import storage_errors
from hostwise._permissions import make_private_folder, make_private_folders, private_opener
from hostwise._web.charset import media_type

_UNSAFE = re.compile(r'[<>:"/\\|?*~]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:\.|$)", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[a-z0-9_-][a-z0-9_.-]*")
_EXTENSION = re.compile(r"(?<=.)\.[A-Za-z0-9]{1,8}$")
_MAX_NAME_BYTES = 100
_MAX_FOLDERS_BYTES = 500
_USUAL_EXTENSIONS = {"text/html": ".html", "text/javascript": ".js", "application/xml": ".xml", "image/webp": ".webp"}


class FolderExport:
    """Writes `https://example.org/docs/a.html` to `root/example.org/docs/a.html`.

    A path depends on its URL and content type alone, so the order of writes does not matter and nothing is remembered.
    A name that cannot spell its URL exactly, on every file system, gets `~` and a hash of the URL.
    """

    def __init__(self, root: Path, suffix: str = "") -> None:
        self._root, self._suffix = root, suffix

    def write(self, url: str, content_type: str | None, body: Iterable[bytes], special_id: bytes | None = None) -> Path:
        """`special_id` tells apart requests to one URL that are no plain GET."""
        *folders, name = _relative_path(url, content_type, special_id)
        name += self._suffix
        path = self._root.joinpath(*folders, name)
        with storage_errors(f"write {path}"), contextlib.ExitStack() as descriptors:
            make_private_folders(self._root)
            parent = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
            descriptors.callback(os.close, parent)
            for folder in folders:  # One step at a time, so that no symbolic link is followed.
                make_private_folder(folder, dir_fd=parent)
                parent = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                descriptors.callback(os.close, parent)
            _replace(parent, name, body)
        return path


def _replace(folder: int, name: str, body: Iterable[bytes]) -> None:
    """A rename replaces a link of that name, where `open` would write through it."""
    draft = f".{os.urandom(8).hex()}.tmp"
    try:
        with open(draft, "xb", opener=partial(private_opener, dir_fd=folder)) as file:
            file.writelines(body)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise


def _relative_path(url: str, content_type: str | None, special_id: bytes | None) -> list[str]:
    """Below the host, every file has an extension and no folder has one, so that neither takes the other's name."""
    scheme, _, rest = url.partition("://")
    address, question_mark, query = rest.partition("?")
    authority, *segments = address.split("/")
    last = segments.pop() if segments else None

    # `+` is in no host name, and in no plain name.
    site = (authority if scheme == "https" else f"{scheme}+{authority}").replace(":", "+")
    exact = re.fullmatch(r"https://[^+/]+|http://[^+/]+", f"{scheme}://{authority}") is not None
    exact = exact and site == _readable(site) == site.lower() and not authority.startswith("http:")
    folders, length = [_readable(site)], 0
    for segment in segments:
        folder = _readable(unquote(segment))
        length += len(folder.encode()) + 2
        exact = exact and _is_plain(segment) and length <= _MAX_FOLDERS_BYTES
        if length <= _MAX_FOLDERS_BYTES:
            folders.append(folder + "+" if _EXTENSION.search(folder) else folder)

    stem, extension = _stem_and_extension(unquote(last or ""), content_type)
    if last == "" and extension == ".html":
        stem = "index"
    else:
        exact = exact and last == stem + extension != "index.html" and _is_plain(last)
    if exact and not question_mark and not special_id:
        return [*folders, stem + extension]
    label = _readable(f"{stem or 'index'}{'@' if query else ''}{unquote(query)}")
    unique = special_id or hashlib.sha256(url.encode(errors="surrogatepass")).digest()
    return [*folders, f"{label}~{unique.hex()[:20]}{extension}"]


def _stem_and_extension(name: str, content_type: str | None) -> tuple[str, str]:
    """Keep the URL's extension, unless it would keep a page from opening in a browser."""
    kind = media_type(content_type)
    own = _EXTENSION.search(name)
    if own and (kind != "text/html" or own[0].lower() in (".html", ".htm")):
        return name[: own.start()], own[0]
    guessed = _USUAL_EXTENSIONS.get(kind) or mimetypes.guess_extension(kind) or ""
    return name, guessed if _EXTENSION.search("_" + guessed) else ".bin"


def _is_plain(name: str) -> bool:
    """Whether the name means the same on file systems that ignore case, and on Windows."""
    return _PLAIN_NAME.fullmatch(name) is not None and name == _readable(name)


def _readable(text: str) -> str:
    text = unicodedata.normalize("NFC", text[:_MAX_NAME_BYTES])
    text = "".join(character if character.isprintable() else "_" for character in text)
    if _DEVICE.match(text):
        text = "_" + text
    return _UNSAFE.sub("_", text.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")) or "_"
