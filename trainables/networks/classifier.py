"""A network between its stored inputs and its logits and features."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.output_layer import intercept


class Normaliser(nn.Module):
    """Turns uint8 images into normalised N x C x H x W floats. Other inputs pass unchanged."""

    def __init__(self, data: DataInfo, channels_last: bool = True) -> None:
        super().__init__()
        self._channels_last = channels_last
        # Repeated along a whole row of pixels, which vectorises far better than three channels do.
        width = data.shape[1] if data.mean else 0
        mean = torch.tensor(data.mean).repeat(width)
        std = torch.tensor(data.std).repeat(width)
        self.scale: Tensor = nn.Buffer(1 / (255 * std))
        self.offset: Tensor = nn.Buffer(-mean / std)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.dtype != torch.uint8:
            return inputs
        rows = torch.addcmul(self.offset, inputs.flatten(2).float(), self.scale)
        images = rows.view(inputs.shape).permute(0, 3, 1, 2)
        return images if self._channels_last else images.clone(memory_format=torch.contiguous_format)


class Classifier(nn.Module):
    """Returns the logits and, if it is given the name of the network's head, the features."""

    def __init__(self, normalise: nn.Module, network: nn.Module, head: str | None) -> None:
        super().__init__()
        self.normalise = normalise
        self.network = network
        self.head = head

    def forward(self, rows: Tensor, with_features: bool = True) -> tuple[Tensor, Tensor | None]:
        features: list[Tensor] = []
        head = self.network.get_submodule(self.head) if with_features and self.head is not None else None
        with nullcontext() if head is None else intercept(head, features.append):
            logits = self.network(self.normalise(rows))
        return logits, features[-1] if features else None
