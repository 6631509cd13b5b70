"""Named, immutable files in a folder or an S3 bucket."""

import base64
import contextlib
import hashlib
import os
import secrets
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Protocol

from hostwise._archive.threads import off_loop
from hostwise._errors import DataLost, StorageError, UsageError
from hostwise._permissions import make_private_folder, private_opener

MAX_PARTS = 10_000  # of one S3 upload
_MOST_HASHED_ON_LOOP = 1024 * 1024
_LOST_ON_S3 = ("NoSuchKey", "InvalidRange")


class Listed(NamedTuple):
    name: str
    size: int
    modified_at: float


class Readable(Protocol):
    """Names are relative and use `/`. Every failure is a `StorageError`."""

    location: str

    def read(self, name: str, offset: int, length: int) -> bytes:
        """Return exactly `length` bytes. A blob that ends sooner is an error."""


class Blobs(Readable, Protocol):
    def put(self, name: str, data: bytes) -> None:
        """Store `data` durably. A reader sees all of it or none."""

    def delete(self, name: str) -> None:
        """Remove the blob, if it exists."""

    def listing(self, prefix: str) -> Iterator[Listed]:
        """Every blob whose name starts so. Those of one folder come in the order of their names."""

    def erase(self, prefix: str) -> None:
        """Remove them all, and what interrupted writes have left, and their folders."""


def open_blobs(location: str, *, endpoint: str | None = None) -> Blobs:
    """Open a folder or `s3://bucket/prefix`. Nothing is created until the first write."""
    scheme, separator, rest = location.partition("://")
    if not separator:
        return FolderBlobs(Path(location))
    if scheme.lower() != "s3":
        raise UsageError(f"cannot store files at a {scheme}:// location: give a folder or s3://bucket/prefix")
    bucket, _, prefix = rest.partition("/")
    if not bucket or "@" in bucket or ":" in bucket:
        raise UsageError("an S3 location is s3://bucket/prefix; the endpoint and the credentials are given apart")
    return S3Blobs(bucket, prefix.strip("/"), endpoint)


@contextlib.contextmanager
def storage_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot {action}: {error.strerror or error}") from error


def sync_path(path: Path) -> None:
    """Of a file or a folder. A new file survives a power cut only once its folder's entry does."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        make_private_folder(folder)
        sync_path(folder.parent)


class FolderBlobs:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.location = str(self.root)

    def put(self, name: str, data: bytes) -> None:
        path = self.root / _checked(name)
        draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
        with storage_errors(f"write {path}"):
            make_folder(path.parent)
            try:
                with open(draft, "xb", opener=private_opener) as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            sync_path(path.parent)

    def read(self, name: str, offset: int, length: int) -> bytes:
        path = self.root / _checked(name)
        with storage_errors(f"read {path}"):
            try:
                with path.open("rb") as file:
                    file.seek(offset)
                    return _whole(file.read(length), length, str(path))
            except FileNotFoundError as error:
                raise DataLost(f"cannot read {path}: {error.strerror}") from error

    def delete(self, name: str) -> None:
        path = self.root / _checked(name)
        with storage_errors(f"delete {path}"):
            path.unlink(missing_ok=True)

    def listing(self, prefix: str) -> Iterator[Listed]:
        folder = prefix.rpartition("/")[0]
        with storage_errors(f"list {self.root / folder}"):
            for entry in self._entries(prefix):
                with contextlib.suppress(FileNotFoundError):
                    if entry.is_dir():
                        yield from self.listing(f"{folder}/{entry.name}/")
                    elif not fnmatchcase(entry.name, ".*.tmp"):
                        yield Listed(f"{folder}/{entry.name}", (stat := entry.stat()).st_size, stat.st_mtime)

    def erase(self, prefix: str) -> None:
        with storage_errors(f"delete {self.root / prefix}"):
            for entry in self._entries(prefix):
                with contextlib.suppress(FileNotFoundError):  # another process is erasing too
                    if entry.is_dir(follow_symlinks=False):
                        self.erase(f"{Path(entry.path).relative_to(self.root).as_posix()}/")
                    else:
                        os.unlink(entry)
            if prefix.endswith("/"):
                with contextlib.suppress(OSError):  # a writer that has just added a file erases after itself
                    (self.root / prefix).rmdir()

    def _entries(self, prefix: str) -> list[os.DirEntry[str]]:
        folder, _, start = prefix.rpartition("/")
        try:
            with os.scandir(self.root / _checked(folder)) as entries:
                return sorted((entry for entry in entries if entry.name.startswith(start)), key=lambda e: e.name)
        except FileNotFoundError:
            return []


class S3Blobs:
    def __init__(self, bucket: str, prefix: str, endpoint: str | None) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError as error:
            raise StorageError("S3 storage needs boto3: pip install 'hostwise[s3]'") from error
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        self.location = f"s3://{bucket}/{prefix}".rstrip("/")
        config = Config(
            connect_timeout=5,
            read_timeout=20,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=32,
            # Many S3-compatible servers reject the trailing checksums that boto3 sends by default.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with self._errors("open", ""):
            self._client = boto3.Session().client("s3", endpoint_url=endpoint, config=config)

    def put(self, name: str, data: bytes) -> None:
        with self._errors("write", name):
            self._client.put_object(Bucket=self._bucket, Key=self._key(name), Body=data, ContentMD5=_md5(data))

    @contextlib.contextmanager
    def upload(self, name: str) -> Iterator[Callable[[bytes], None]]:
        """Give a function that adds a part. The blob appears, whole, when the block ends without an error."""
        target = {"Bucket": self._bucket, "Key": self._key(name)}
        parts: list[dict[str, object]] = []

        def add_part(data: bytes) -> None:
            number = len(parts) + 1
            answer = self._client.upload_part(**target, PartNumber=number, Body=data, ContentMD5=_md5(data))
            parts.append({"PartNumber": number, "ETag": answer["ETag"]})

        with self._errors("write", name):
            target["UploadId"] = self._client.create_multipart_upload(**target)["UploadId"]
            try:
                yield add_part
                self._client.complete_multipart_upload(**target, MultipartUpload={"Parts": parts})
            except BaseException:
                with contextlib.suppress(StorageError), self._errors("abandon", name):
                    self._client.abort_multipart_upload(**target)
                raise

    def read(self, name: str, offset: int, length: int) -> bytes:
        key = self._key(name)
        if length == 0:  # An empty range cannot be written, and a server ignores a malformed one.
            return b""
        with self._errors("read", name):
            answer = self._client.get_object(
                Bucket=self._bucket, Key=key, Range=f"bytes={offset}-{offset + length - 1}"
            )
            with contextlib.closing(answer["Body"]) as body:
                return _whole(body.read(), length, f"{self.location}/{name}")

    def delete(self, name: str) -> None:
        with self._errors("delete", name):
            self._client.delete_object(Bucket=self._bucket, Key=self._key(name))

    def listing(self, prefix: str) -> Iterator[Listed]:
        pages = self._client.get_paginator("list_objects_v2")
        with self._errors("list", prefix):
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for blob in page.get("Contents", ()):
                    yield Listed(blob["Key"].removeprefix(self._prefix), blob["Size"], blob["LastModified"].timestamp())

    def erase(self, prefix: str) -> None:
        for blob in list(self.listing(prefix)):
            self.delete(blob.name)
        # It takes a permission of its own. Without that, the bucket's lifecycle rule ends such uploads.
        with contextlib.suppress(StorageError), self._errors("list the uploads of", prefix):
            uploads = self._client.list_multipart_uploads(Bucket=self._bucket, Prefix=self._prefix + prefix)
            for upload in uploads.get("Uploads", ()):
                self._client.abort_multipart_upload(Bucket=self._bucket, Key=upload["Key"], UploadId=upload["UploadId"])

    def _key(self, name: str) -> str:
        return self._prefix + _checked(name)

    @contextlib.contextmanager
    def _errors(self, verb: str, name: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from urllib3.exceptions import HTTPError

        action = f"cannot {verb} {self.location}/{name}"
        try:
            yield
        except NoCredentialsError as error:
            raise StorageError(f"{action}: no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY") from error
        except (BotoCoreError, ClientError, HTTPError, OSError, ValueError) as error:
            is_lost = isinstance(error, ClientError) and error.response.get("Error", {}).get("Code") in _LOST_ON_S3
            raise (DataLost if is_lost else StorageError)(f"{action}: {error}") from error


def _md5(data: bytes) -> str:
    """A bucket with Object Lock refuses an upload with no checksum, and this is the one that every server knows."""

    def digest() -> bytes:
        return hashlib.md5(data, usedforsecurity=False).digest()

    return base64.b64encode(off_loop(digest) if len(data) > _MOST_HASHED_ON_LOOP else digest()).decode()


def _checked(name: str) -> str:
    if "\\" in name or "\0" in name or not {"", ".", ".."}.isdisjoint(name.split("/")):
        raise StorageError(f"{name!r} is not a relative name inside the store")
    return name


def _whole(data: bytes, length: int, where: str) -> bytes:
    if len(data) != length:
        raise DataLost(f"cannot read {where}: {length} bytes were asked for, and it gave {len(data)}")
    return data
