"""The cropped digits of Street View House Numbers (Netzer et al., 2011)."""

from pathlib import Path

import torch

from trainables.data.base import Corpus, Split
from trainables.data.sources.published import Download, Published
from trainables.errors import InputError
from trainables.parts.registry import register

_CHECKSUMS = {
    "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
    "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
}


@register
class SVHN(Published):
    name = "svhn"

    def read(self) -> Corpus:
        downloads = [Download(f"http://ufldl.stanford.edu/housenumbers/{n}", n, md5) for n, md5 in _CHECKSUMS.items()]
        root = self.find(" and ".join(_CHECKSUMS), list(_CHECKSUMS), downloads)
        train, test = (_read(root / name) for name in _CHECKSUMS)
        return Corpus(list("0123456789"), train, test)


def _read(path: Path) -> Split:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        content = loadmat(path)
        images = torch.from_numpy(content["X"])
        labels = torch.from_numpy(content["y"])
    except (OSError, ValueError, KeyError, MatReadError) as error:
        raise InputError(f"{path} is not an SVHN file ({error}). Download it again.") from None
    return Split(images.permute(3, 0, 1, 2), labels.flatten().long() % 10)  # the digit 0 is labelled 10
