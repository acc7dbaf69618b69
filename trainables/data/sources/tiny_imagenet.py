"""Tiny-ImageNet (Le and Yang, 2015) and Tiny-ImageNet-C. The labelled validation images are the test set."""

from trainables.data.base import Corpus
from trainables.data.images import subfolders
from trainables.data.layouts.listing import Listing
from trainables.data.layouts.paths import read_folders
from trainables.data.sources.published import Corrupted, Download, as_copies
from trainables.parts.registry import register

_SHAPE = (64, 64, 3)
_ARCHIVE = Download("https://cs231n.stanford.edu/tiny-imagenet-200.zip", "tiny-imagenet-200")
_COMPANION = Download("https://zenodo.org/records/2536630/files/Tiny-ImageNet-C.tar", "Tiny-ImageNet-C")
_TRAIN = "tiny-imagenet-200/train"
_ANSWERS = "tiny-imagenet-200/val/val_annotations.txt"


@register
class TinyImageNet(Corrupted):
    name = "tiny-imagenet"

    def read(self) -> Corpus:
        root = self.find(f"{_TRAIN}/<class>/images/ and {_ANSWERS}", [_TRAIN, _ANSWERS], [_ARCHIVE])
        answers = root / _ANSWERS
        rows = [line.split() for line in answers.read_text().splitlines() if line.strip()]
        test = Listing(
            answers, "images", [f"{answers.parent}/images/{row[0]}" for row in rows], [row[1] for row in rows]
        )
        train = read_folders(root / _TRAIN)
        classes = sorted(set(train.labels))
        folder, notes = self.corruptions(root, _COMPANION)
        shifts = {
            f"{corruption.name}/{severity.name}": as_copies(read_folders(severity).labelled(classes, _SHAPE))
            for corruption in (subfolders(folder) if folder else [])
            for severity in subfolders(corruption)
        }
        return Corpus(
            classes, train.labelled(classes, _SHAPE), test.labelled(classes, _SHAPE), shifts=shifts, notes=notes
        )
