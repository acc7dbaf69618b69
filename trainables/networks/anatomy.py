"""What running a network shows about it."""

from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.classifier import Classifier, Normaliser
from trainables.networks.output_layer import evaluating, find_head, last_linear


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
