"""Files in a folder or under an ``s3://`` prefix. A write appears whole or not at all."""

import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_PARTIAL = re.compile(r"(.*/)?\.(?P<of>.+)\.[0-9a-f]{8}\.partial")
_LONGEST_STEM = 56
"""At four bytes a character, a partial file's name stays within a file system's 255."""


def partial_name(name: str) -> str:
    """A hidden name beside a file, which no other writer uses."""
    folder, slash, file = name.rpartition("/")
    return f"{folder}{slash}.{file[:_LONGEST_STEM]}.{uuid.uuid4().hex[:8]}.partial"


def is_partial(name: str, of: str | None = None) -> bool:
    """Whether it is what a write leaves if it is killed: any write, or one ``of`` that file in the same folder."""
    found = _PARTIAL.fullmatch(name)
    return found is not None and (of is None or found["of"] == of[:_LONGEST_STEM])


class Store(ABC):
    url: str

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """The file's content, or ``None`` if there is no such file."""

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Whether there is such a file, or a folder that holds any."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove a file or a folder, if it exists."""

    @abstractmethod
    def sizes(self, folder: str = "") -> dict[str, int]:
        """Every file under ``folder``, by its name in the store."""

    @abstractmethod
    def move(self, source: str, target: str) -> None: ...

    def stage(self, name: str, content: bytes) -> str:
        """Write what is to become ``name`` beside it, and return where."""
        self.write(partial := partial_name(name), content)
        return partial

    def discard(self, names: Iterable[str]) -> None:
        """Remove files, and the folders that held nothing else."""
        for name in names:
            self.delete(name)

    def tidy(self, names: Iterable[str]) -> None:  # noqa: B027 (only sweeps live elsewhere, and they tidy themselves)
        """Remove what killed writes of these files have left."""

    def copy(self, folder: str, root: Path) -> None:
        """Put a folder's files under ``root``, by the same names."""
        for name in self.sizes(folder):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(self.read(name) or b"")


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.url = str(self.root)

    def read(self, name: str) -> bytes | None:
        try:
            return (self.root / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self, name: str) -> bool:
        return (self.root / name).is_file() or bool(self.sizes(name))

    def write(self, name: str, content: bytes) -> None:
        partial = self.stage(name, content)
        try:
            self.move(partial, name)
        finally:
            (self.root / partial).unlink(missing_ok=True)

    def move(self, source: str, target: str) -> None:
        (self.root / source).replace(self.root / target)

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

    def delete(self, name: str) -> None:
        path = self.root / name
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def sizes(self, folder: str = "") -> dict[str, int]:
        found = {}
        for parent, _, names in os.walk(self.root / folder):
            prefix = f"{parent}/"[len(self.url) + 1 :]
            for name in names:
                with suppress(FileNotFoundError):  # a worker has just replaced it
                    found[prefix + name] = os.stat(f"{parent}/{name}").st_size  # noqa: PTH116 (pathlib is slower)
        return found
