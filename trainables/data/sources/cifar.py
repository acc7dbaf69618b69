"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), and their -C sets (Hendrycks and Dietterich, 2019)."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from trainables.data.base import Corpus, Split
from trainables.data.sources.published import Corrupted, Download, as_copies
from trainables.errors import InputError
from trainables.parts.registry import register

_SEVERITIES = 5


class _Cifar(Corrupted):
    files: ClassVar[tuple[str, ...]]
    """The class names, the test batch, then the training batches."""
    prefix: ClassVar[str]

    def read(self) -> Corpus:
        paths = [f"{self.archive.unpacks_to}/{name}" for name in self.files]
        root = self.find(f"the Python version of {self.name} ({paths[1]} and the rest)", paths, [self.archive])
        meta, test_batch, *batches = (_unpickle(root / path) for path in paths)
        test = self._split([test_batch])
        folder, notes = self.corruptions(root)
        shifts = _read_corruptions(folder, test.labels) if folder else {}
        return Corpus(meta[f"{self.prefix}label_names"], self._split(batches), test, shifts=shifts, notes=notes)

    def _split(self, batches: list[dict[str, Any]]) -> Split:
        images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
        labels = [label for batch in batches for label in batch[f"{self.prefix}labels"]]
        return Split(torch.from_numpy(images).permute(0, 2, 3, 1), torch.tensor(labels))


@register
class Cifar10(_Cifar):
    name = "cifar10"
    archive = Download(
        "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        "cifar-10-batches-py",
        "c58f30108f718f92721af3b95e74349a",
    )
    companion = Download("https://zenodo.org/records/2535967/files/CIFAR-10-C.tar", "CIFAR-10-C")
    files = ("batches.meta", "test_batch", *(f"data_batch_{number}" for number in range(1, 6)))
    prefix = ""


@register
class Cifar100(_Cifar):
    name = "cifar100"
    archive = Download(
        "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
        "cifar-100-python",
        "eb9058c3a382ffc7106e4002c42a8d85",
    )
    companion = Download("https://zenodo.org/records/3555552/files/CIFAR-100-C.tar", "CIFAR-100-C")
    files = ("meta", "test", "train")
    prefix = "fine_"


@dataclass(frozen=True)
class _Block:
    """Rows of an .npy file from ``start`` on. It is mapped only while a chunk is read."""

    path: Path
    start: int

    def __getitem__(self, indices: Tensor) -> Tensor:
        return torch.from_numpy(np.load(self.path, mmap_mode="r")[self.start + indices.numpy()])


def _read_corruptions(folder: Path, labels: Tensor) -> dict[str, Split]:
    """Each file holds the test set five times, in order of severity. It is not the training set."""
    shifts: dict[str, Split] = {}
    expected = (_SEVERITIES * len(labels), 32, 32, 3)
    for path in sorted(folder.glob("[!.]*.npy")):
        try:
            array = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"Cannot read {path} ({error}). Unpack it again.") from None
        if path.stem == "labels":
            if array.tolist() != labels.tolist() * _SEVERITIES:
                raise InputError(f"{path} is not the test labels five times over. Is it from the other CIFAR?")
        elif array.shape != expected:
            raise InputError(f"{path} has shape {array.shape}, not {expected}: five severities of the test set.")
        else:
            for severity in range(_SEVERITIES):
                shifts[f"{path.stem}/{severity + 1}"] = as_copies(Split(_Block(path, severity * len(labels)), labels))
    if not shifts:
        raise InputError(f"{folder} holds no <corruption>.npy file. Unpack it again, or remove the folder.")
    return shifts


class _ArraysOnly(pickle.Unpickler):
    """The official files are pickles. This builds their arrays and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module.split(".")[0], name) not in {("numpy", "_reconstruct"), ("numpy", "ndarray"), ("numpy", "dtype")}:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _unpickle(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return _ArraysOnly(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise InputError(f"{path} is not a CIFAR batch ({error}). Unpack the archive again.") from None
