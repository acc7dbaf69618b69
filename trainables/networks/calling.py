"""Runs a user's model on a tensor or on a dict of them, and finds the logits in what it returns."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn.parallel import DataParallel, DistributedDataParallel

from trainables.errors import InputError

Inputs = Tensor | Mapping[str, Any]

_LABELS = ("label", "labels")
"""Given these, a Hugging Face model would compute a loss of its own."""


def run(model: nn.Module, inputs: Inputs) -> Tensor:
    """A dict's entries are keywords, unless the model has no parameter that is named like one."""
    if isinstance(inputs, Mapping) and not _takes_whole(model, inputs):
        return logits_in(model(**inputs))
    return logits_in(model(inputs))


def logits_in(output: Any) -> Tensor:
    logits = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    if not isinstance(logits, Tensor):
        raise InputError(
            f"The model returned a {type(output).__name__}. It must return a tensor of logits, or a dict or an object "
            "that holds one as `logits`."
        )
    return logits


def without_labels(inputs: Inputs) -> Inputs:
    return {key: inputs[key] for key in inputs if key not in _LABELS} if isinstance(inputs, Mapping) else inputs


def changed_rows(inputs: Inputs, size: int, change: Callable[[Tensor], Tensor]) -> Inputs:
    """Of a batch of ``size`` examples. A dict's entries that do not have a row for each stay as they are."""
    if not isinstance(inputs, Mapping):
        return change(inputs)
    return {key: change(value) if _has_rows(value, size) else value for key, value in inputs.items()}


def can_mix(model: nn.Module, inputs: Inputs, size: int) -> bool:
    """Not if any part of an example is a token id, a mask of whole numbers, or no tensor.

    Beside a table's numbers, token ids are floats, and a layer says that it ``reads_tokens``.
    """
    if isinstance(model, nn.Module) and any(vars(layer).get("reads_tokens") for layer in model.modules()):
        return False
    if not isinstance(inputs, Mapping):
        return isinstance(inputs, Tensor) and inputs.is_floating_point()
    parts = [value for value in inputs.values() if _has_rows(value, size) or isinstance(value, list | tuple | Mapping)]
    return all(isinstance(part, Tensor) and part.is_floating_point() for part in parts)


def _has_rows(value: Any, size: int) -> bool:
    return isinstance(value, Tensor) and value.shape[:1] == (size,)


def _takes_whole(model: nn.Module, inputs: Mapping[str, Any]) -> bool:
    inner = getattr(model, "_orig_mod", model)  # of torch.compile
    if isinstance(inner, DataParallel | DistributedDataParallel):
        return _takes_whole(inner.module, inputs)
    parameters = inspect.signature(getattr(inner, "forward", inner)).parameters
    is_named = (own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD) for own in parameters.values())
    return any(is_named) and parameters.keys().isdisjoint(inputs)
