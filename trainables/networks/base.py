"""The interface of a network family."""

from pathlib import Path
from typing import ClassVar

from torch import nn

from trainables.data.info import DataInfo
from trainables.networks.custom.habits import steadied
from trainables.parts.part import Part
from trainables.parts.registry import Method, is_built_in


class Network(Method):
    """Builds a model that returns one raw logit for each of ``data.classes``, from an ``nn.Linear``.

    ``data.shape`` is one stored input's shape: height, width and channels for images, which reach the
    model as normalised N x C x H x W floats.
    """

    kind = "model"
    reads: ClassVar[tuple[str, ...]] = ("images", "texts", "features")

    @property
    def is_users(self) -> bool:
        """Whether its ``forward`` is code that Peacock has never seen."""
        return not is_built_in(type(self))

    def build(self, data: DataInfo) -> nn.Module:
        raise NotImplementedError

    def save_architecture(self, data: DataInfo, folder: Path) -> None:
        """Put in a bundle whatever ``rebuild`` needs besides the options."""

    def rebuild(self, data: DataInfo, folder: Path) -> nn.Module:
        """The layers of ``build``, for a bundle's weights. It must need no download and no outside file."""
        return self.build(data)

    def tokenizer(self) -> str | None:
        """The Hugging Face tokenizer that its texts need, in place of a vocabulary of the training words."""
        return None

    def fingerprint(self, data: DataInfo) -> str | None:
        """A hash of whatever decides the network besides its options and files. It is part of every trial's key."""
        return None

    def local_weights(self) -> Path | None:
        """A file or folder that ``build`` loads. Its content becomes part of every trial's key."""
        return None


def build_network(part: Part, data: DataInfo) -> nn.Module:
    family = Network.named(part.name)(**part.options)
    network = family.build(data)
    return steadied(network, part.habits) if family.is_users else network


def rebuild_network(part: Part, data: DataInfo, folder: Path) -> nn.Module:
    family = Network.named(part.name)(**part.options)
    network = family.rebuild(data, folder)
    return steadied(network, part.habits) if family.is_users else network
