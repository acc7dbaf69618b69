"""Files in a folder or under an ``s3://`` prefix. A write appears whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from trainables.errors import InputError

_PARTIAL = re.compile(r"(.*/)?\.(?P<of>.+)\.[0-9a-f]{8}\.partial")
_LONGEST_STEM = 56
"""At four bytes a character, a partial file's name stays within a file system's 255."""
_S3_ATTEMPTS = 13
"""The waits between them double from 50 ms, which outlasts an outage of three minutes."""


def partial_name(name: str) -> str:
    """A hidden name beside a file, which no other writer uses."""
    folder, slash, file = name.rpartition("/")
    return f"{folder}{slash}.{file[:_LONGEST_STEM]}.{uuid.uuid4().hex[:8]}.partial"


def is_partial(name: str, of: str | None = None) -> bool:
    """Whether it is what a write leaves if it is killed: any write, or one ``of`` that file in the same folder."""
    found = _PARTIAL.fullmatch(name)
    return found is not None and (of is None or found["of"] == of[:_LONGEST_STEM])


class Store:
    """The files under ``prefix`` on one of pyarrow's file systems. An object store's writes are whole by nature."""

    def __init__(self, url: str, filesystem: fs.FileSystem, prefix: str) -> None:
        self.url = url
        self.filesystem = filesystem
        self.prefix = prefix

    def read(self, name: str) -> bytes | None:
        """The file's content, or ``None`` if there is no such file."""
        try:
            with self.filesystem.open_input_file(self._path(name)) as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self, name: str) -> bool:
        """Whether there is such a file, or a folder that holds any."""
        return self._info(name).is_file or bool(self.sizes(name))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Every file under ``folder``, by its name in the store."""
        selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=True)
        files = (info for info in self.filesystem.get_file_info(selector) if info.is_file)
        return {info.path.removeprefix(f"{self.prefix}/"): info.size for info in files}

    def write(self, name: str, content: bytes) -> None:
        with self.filesystem.open_output_stream(self._path(name), compression=None) as file:
            file.write(content)

    def stage(self, name: str, content: bytes) -> str:
        """Write what is to become ``name`` beside it, and return where."""
        self.write(partial := partial_name(name), content)
        return partial

    def move(self, source: str, target: str) -> None:
        self.filesystem.move(self._path(source), self._path(target))

    def delete(self, name: str) -> None:
        """Remove a file or a folder, if it exists."""
        kind = self._info(name).type
        if kind == fs.FileType.File:
            self.filesystem.delete_file(self._path(name))
        elif kind == fs.FileType.Directory:
            self.filesystem.delete_dir(self._path(name))

    def discard(self, names: Iterable[str]) -> None:
        """Remove files, and the folders that held nothing else."""
        for name in names:
            self.delete(name)

    def tidy(self, names: Iterable[str]) -> None:
        """Remove what killed writes of these files have left. Only sweeps live on S3, and they tidy themselves."""

    def copy(self, folder: str, root: Path) -> None:
        """Put a folder's files under ``root``, by the same names."""
        for name in self.sizes(folder):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(self.read(name) or b"")

    def _path(self, name: str) -> bytes:
        """As bytes, because a name need not be UTF-8."""
        return os.fsencode(f"{self.prefix}/{name}".rstrip("/"))

    def _info(self, name: str) -> fs.FileInfo:
        return self.filesystem.get_file_info([self._path(name)])[0]


class LocalStore(Store):
    """Adds what pyarrow lacks on a disk: writes that are whole and synced, and care for the user's own files."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        super().__init__(str(self.root), fs.LocalFileSystem(), str(self.root))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """pyarrow would follow links out of the folder, and fail at a name that is not UTF-8."""
        found = {}
        for parent, _, names in os.walk(self.root / folder):
            prefix = f"{parent}/"[len(self.url) + 1 :]
            for name in names:
                with suppress(FileNotFoundError):  # a worker has just replaced it
                    found[prefix + name] = os.stat(f"{parent}/{name}").st_size  # noqa: PTH116 (pathlib is slower)
        return found

    def write(self, name: str, content: bytes) -> None:
        partial = self.stage(name, content)
        try:
            self.move(partial, name)
        finally:
            (self.root / partial).unlink(missing_ok=True)

    def stage(self, name: str, content: bytes) -> str:
        path = self.root / (partial := partial_name(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("wb") as file:
                with suppress(OSError):  # it is new, or the file system has no permissions
                    shutil.copymode(self.root / name, path)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            with suppress(OSError):
                self.discard([partial])
            raise
        return partial

    def delete(self, name: str) -> None:
        if (path := self.root / name).is_dir():
            shutil.rmtree(path, ignore_errors=True)  # over NFS, it stays while another node has a file in it open
        else:
            path.unlink(missing_ok=True)

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)
            with suppress(OSError):  # a folder that holds more
                for folder in Path(name).parents[:-1]:
                    (self.root / folder).rmdir()

    def tidy(self, names: Iterable[str]) -> None:
        for name in map(Path, names):
            beside = (self.root / name.parent).glob(".*.partial")
            self.discard([str(name.with_name(path.name)) for path in beside if is_partial(path.name, name.name)])


def s3_store(url: str) -> Store:
    """On S3, or on any compatible server that ``AWS_ENDPOINT_URL`` names."""
    url = url.rstrip("/")
    prefix = url.removeprefix("s3://")
    bucket = prefix.split("/")[0]
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    try:
        region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
        _check_bucket(fs.S3FileSystem(region=region, endpoint_override=endpoint), bucket, prefix)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach {url}: {error}. Check the bucket, the AWS credentials and AWS_REGION."
        ) from None
    # Only now, so that a wrong address fails at once. The standard strategy has a quota that an outage uses up.
    patience = fs.AwsDefaultS3RetryStrategy(_S3_ATTEMPTS)
    return Store(url, fs.S3FileSystem(region=region, endpoint_override=endpoint, retry_strategy=patience), prefix)


def _check_bucket(s3: fs.FileSystem, bucket: str, prefix: str) -> None:
    """A policy that is limited to the prefix allows the listing, and no question about the bucket itself."""
    if s3.get_file_info(fs.FileSelector(prefix, allow_not_found=True)):
        return
    try:
        is_missing = s3.get_file_info(bucket).type == fs.FileType.NotFound
    except OSError:
        return
    if is_missing:
        raise FileNotFoundError(f"there is no bucket '{bucket}'")
