"""A network between its stored inputs and its logits and features, and what running it shows about it."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.output_layer import evaluating, find_head, intercept, last_linear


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
    """Returns the logits and, if it is given the name of the network's head, the features.

    If it is ``mirrored``, both are the means over each stored image and its mirror image.
    """

    def __init__(self, normalise: nn.Module, network: nn.Module, head: str | None, mirrored: bool = False) -> None:
        super().__init__()
        self.normalise = normalise
        self.network = network
        self.head = head
        self.mirrored = mirrored

    def forward(self, rows: Tensor, with_features: bool = True) -> tuple[Tensor, Tensor | None]:
        if not self.mirrored:
            return self._run(rows, with_features)
        # Each image is followed by its mirror image, so that whoever watches a layer finds an input's rows together.
        logits, features = self._run(torch.stack([rows, rows.flip(2)], 1).flatten(0, 1), with_features)
        own, other = logits.unflatten(0, (-1, 2)).unbind(1)
        are_masks = own.ndim > 2
        mean = (own + (other.flip(-1) if are_masks else other)) / 2
        return mean, None if features is None else features.unflatten(0, (-1, 2)).mean(1)

    def _run(self, rows: Tensor, with_features: bool) -> tuple[Tensor, Tensor | None]:
        features: list[Tensor] = []
        head = self.network.get_submodule(self.head) if with_features and self.head is not None else None
        with nullcontext() if head is None else intercept(head, features.append):
            logits = self.network(self.normalise(rows))
        return logits, features[-1] if features else None


@dataclass(frozen=True)
class Anatomy:
    channels_last: bool
    output_shape: tuple[int, ...]
    """Of one example's logits."""
    head: str | None = None
    """The name of the layer that makes the output, if that is an ``nn.Linear`` of a vector of features."""
    features: int = 0
    has_early_head: bool = False
    """Whether another ``nn.Linear`` is registered after the head."""


def examine(model: nn.Module, data: DataInfo, rows: Tensor) -> Anatomy:
    """Run the model on a few stored rows, and leave it in the memory format that it can work in."""
    materialised(model, Normaliser(data, channels_last=False)(rows))
    channels_last = _try_channels_last(model, data, rows)
    normalise = Normaliser(data, channels_last)
    with torch.no_grad(), evaluating(model):
        if not isinstance(logits := model(normalise(rows)), Tensor):
            raise TypeError(f"it returns a {type(logits).__name__}, not a tensor of logits")
        try:
            head = find_head(model, normalise(rows))
        except RuntimeError:  # it has just run without gradients, so it cannot take them, as where NumPy reads a layer
            head = None
        _, features = Classifier(normalise, model, head)(rows)
    shape = tuple(logits.shape[1:])
    if head is None or features is None or features.ndim != 2:
        return Anatomy(channels_last, shape)
    return Anatomy(channels_last, shape, head, features.shape[1], model.get_submodule(head) is not last_linear(model))


@torch.no_grad()
def materialised(model: nn.Module, inputs: Tensor) -> nn.Module:
    """With its lazy layers made. Otherwise it is not run, since a network may keep what it last saw."""
    if any(map(nn.parameter.is_lazy, chain(model.parameters(), model.buffers()))):
        with evaluating(model):
            model(torch.ones_like(inputs[:2]))
    return model


@torch.no_grad()
def _try_channels_last(model: nn.Module, data: DataInfo, rows: Tensor) -> bool:
    """Convolutions are faster in that format, but ``view`` and 3-D convolutions refuse it."""
    try:
        with evaluating(model):
            model.to(memory_format=torch.channels_last)(Normaliser(data)(rows))
    except RuntimeError:
        model.to(memory_format=torch.contiguous_format)
        return False
    return True


def unused_parameters(network: nn.Module, output: Tensor) -> list[nn.Parameter]:
    """The trainable ones that would get no gradient. It follows the graph, which costs less than a backward pass."""
    used = {node.variable for node in _nodes_behind(output) if hasattr(node, "variable")}
    return [weight for weight in network.parameters() if weight.requires_grad and weight not in used]


def _nodes_behind(output: Tensor) -> set[Any]:
    seen = set()
    waiting: list[Any] = [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return seen
