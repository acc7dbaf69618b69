"""Data sets that come in their publishers' own layouts, some of which can be downloaded."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from http.client import HTTPException
from pathlib import Path
from tarfile import TarError
from zipfile import BadZipFile

import torch

from trainables.data.base import DataSource, Split
from trainables.errors import InputError, Unavailable
from trainables.support.locations import cache_home


@dataclass(frozen=True)
class Download:
    url: str
    unpacks_to: str
    md5: str | None = None
    filename: str | None = None

    def fetch(self, root: Path) -> None:
        """Through a scratch folder, so that an interrupted download never looks complete."""
        from torchvision.datasets.utils import download_url, extract_archive

        if (root / self.unpacks_to).exists():
            return
        scratch = root / ".download"
        name = self.filename or self.url.rsplit("/", 1)[1]
        try:
            download_url(self.url, scratch, name, self.md5)
            if name != self.unpacks_to:
                extract_archive(scratch / name, remove_finished=True)
            for entry in sorted(scratch.iterdir(), key=lambda entry: entry.name == self.unpacks_to):
                entry.rename(root / entry.name)
        except (OSError, HTTPException, RuntimeError, EOFError, TarError, BadZipFile) as error:
            raise Unavailable(
                f"Cannot download {self.url} ({error}). Get it by hand, unpack it, and pass --data."
            ) from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


class Published(DataSource):
    """With no ``path`` it downloads into the cache. A ``path`` is only ever read."""

    def location(self) -> Path:
        return self.options.path or cache_home() / "downloads" / self.name

    def find(self, layout: str, expected: Sequence[str], downloads: Sequence[Download] = ()) -> Path:
        """The folder that holds all of ``expected``: the path, its parent, or a folder inside it."""
        if self.options.path is None and downloads:
            for download in downloads:
                download.fetch(self.location())
        root = self.location() if downloads and self.options.path is None else self.root(layout)
        for folder in [root, *sorted(root.glob("*/")), root.parent]:
            if all((folder / name).exists() for name in expected):
                return folder
        found = ", ".join(sorted(entry.name for entry in root.glob("*"))[:8]) or "nothing"
        raise InputError(f"{root} should hold {layout}, but holds {found}. Unpack the data there, or change --data.")


class Corrupted(Published):
    """One that has a -C companion: its test images under each corruption, at five severities."""

    class Options(Published.Options):
        download_corruptions: bool = False

    options: Options

    def corruptions(self, root: Path, download: Download) -> tuple[Path | None, list[str]]:
        """The companion's folder, or a note on how to get it."""
        if self.options.download_corruptions:
            download.fetch(root)
        if (root / download.unpacks_to).is_dir():
            return root / download.unpacks_to, []
        return None, [
            f"{download.unpacks_to} is not in {root}, so its shifts are not scored. Unpack {download.url} there, "
            "or add --set data.download_corruptions=true (several GB)."
        ]


def as_copies(split: Split) -> Split:
    """Marks row i as a copy of source image i, as it is in every other corruption and severity."""
    return replace(split, groups=torch.arange(len(split)))
