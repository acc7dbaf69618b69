"""Data sets that come in their publishers' own layouts, some of which can be downloaded.

CIFAR and WILDS take more code, and have modules of their own.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from http.client import HTTPException
from pathlib import Path
from tarfile import TarError
from typing import ClassVar, Literal, get_args
from zipfile import BadZipFile

import torch

from trainables.data.base import Corpus, DataSource, Split
from trainables.data.images import ImageSize, is_hidden, rgb_shape, subfolders
from trainables.data.layouts.listing import Listing
from trainables.data.layouts.paths import read_folders
from trainables.data.texts import TextOptions
from trainables.errors import InputError, Unavailable
from trainables.parts.registry import register
from trainables.support.cache import cache_home

Domain = Literal["photo", "art_painting", "cartoon", "sketch"]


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

    archive: ClassVar[Download]
    companion: ClassVar[Download]

    class Options(Published.Options):
        download_corruptions: bool = False

    options: Options

    def corruptions(self, root: Path) -> tuple[Path | None, list[str]]:
        """The companion's folder, or a note on how to get it."""
        download = self.companion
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


@register
class SVHN(Published):
    """The cropped digits of Street View House Numbers (Netzer et al., 2011)."""

    name = "svhn"
    _FILES: ClassVar[dict[str, str]] = {
        "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
        "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
    }

    def read(self) -> Corpus:
        downloads = [Download(f"http://ufldl.stanford.edu/housenumbers/{n}", n, md5) for n, md5 in self._FILES.items()]
        root = self.find(" and ".join(self._FILES), list(self._FILES), downloads)
        train, test = (_read_svhn(root / name) for name in self._FILES)
        return Corpus(list("0123456789"), train, test)


def _read_svhn(path: Path) -> Split:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        content = loadmat(path)
        images = torch.from_numpy(content["X"])
        labels = torch.from_numpy(content["y"])
    except (OSError, ValueError, KeyError, MatReadError) as error:
        raise InputError(f"{path} is not an SVHN file ({error}). Download it again.") from None
    return Split(images.permute(3, 0, 1, 2), labels.flatten().long() % 10)  # the digit 0 is labelled 10


@register
class TinyImageNet(Corrupted):
    """Tiny-ImageNet (Le and Yang, 2015) and Tiny-ImageNet-C. The labelled validation images are the test set."""

    name = "tiny-imagenet"
    archive = Download("https://cs231n.stanford.edu/tiny-imagenet-200.zip", "tiny-imagenet-200")
    companion = Download("https://zenodo.org/records/2536630/files/Tiny-ImageNet-C.tar", "Tiny-ImageNet-C")

    def read(self) -> Corpus:
        expected = "tiny-imagenet-200/train", "tiny-imagenet-200/val/val_annotations.txt"
        root = self.find(f"{expected[0]}/<class>/images/ and {expected[1]}", expected, [self.archive])
        answers = root / expected[1]
        rows = [line.split() for line in answers.read_text().splitlines() if line.strip()]
        paths = [f"{answers.parent}/images/{row[0]}" for row in rows]
        train, test = read_folders(root / expected[0]), Listing(answers, "images", paths, [row[1] for row in rows])
        classes, shape = sorted(set(train.labels)), (64, 64, 3)
        folder, notes = self.corruptions(root)
        shifts = {
            f"{corruption.name}/{severity.name}": as_copies(read_folders(severity).labelled(classes, shape))
            for corruption in (subfolders(folder) if folder else [])
            for severity in subfolders(corruption)
        }
        return Corpus(
            classes, train.labelled(classes, shape), test.labelled(classes, shape), shifts=shifts, notes=notes
        )


@register
class PACS(Published):
    """PACS (Li et al., 2017): train on one domain, and test on each of the others."""

    name = "pacs"

    class Options(Published.Options):
        train_domain: Domain = "photo"
        image_size: ImageSize = 224

    options: Options

    def read(self) -> Corpus:
        domains = get_args(Domain)
        shape = rgb_shape(self.options.image_size)
        root = self.find(f"<domain>/<class>/<image> for {', '.join(domains)}", domains)
        corpus = read_folders(root / self.options.train_domain).corpus((), shape)
        others = (domain for domain in domains if domain != self.options.train_domain)
        return replace(corpus, shifts={d: read_folders(root / d).labelled(corpus.classes, shape) for d in others})


@register
class Newsgroups(Published):
    """20 Newsgroups (Lang, 1995), in Jason Rennie's split by date."""

    name = "newsgroups"
    archive = Download("https://ndownloader.figshare.com/files/5975967", "20news-bydate-train", None, "20news.tar.gz")

    class Options(TextOptions, Published.Options):
        pass

    def read(self) -> Corpus:
        folders = {"20news-bydate-train": "train", "20news-bydate-test": "test"}
        root = self.find("20news-bydate-train/<group>/<post> and 20news-bydate-test/", list(folders), [self.archive])
        posts = [
            # The headers are dropped: some name the group.
            (path.read_text("latin-1").partition("\n\n")[2], group.name, split)
            for folder, split in folders.items()
            for group in subfolders(root / folder)
            for path in sorted(group.iterdir())
            if not is_hidden(path.name)
        ]
        texts, labels, splits = ([post[column] for post in posts] for column in range(3))
        return Listing(root, "texts", texts, labels, splits).corpus((), ())
