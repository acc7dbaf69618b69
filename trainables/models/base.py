"""The interface of a network family."""

from torch import nn

from trainables.data.info import DataInfo
from trainables.registry import Method


class Network(Method):
    """Builds a model that returns one raw logit for each of ``data.classes``, from a last ``nn.Linear``.

    ``data.shape`` is one stored input's shape: height, width and channels for images, which reach the
    model as normalised N x C x H x W floats.
    """

    kind = "model"

    def build(self, data: DataInfo) -> nn.Module:
        raise NotImplementedError
