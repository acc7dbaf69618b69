"""Values that a network holds outside its ``state_dict``, such as ``self.projection = torch.randn(...)``."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.parts.part import Form

_EMPTY_LAYER = vars(nn.Module())


def unsaved(network: nn.Module) -> dict[str, Any]:
    """By dotted path, which may lead through plain lists and dicts and the layers in them."""
    seen = {id(value) for value in network.state_dict(keep_vars=True).values()}
    return dict(_walk(network, "", seen))


def own_attributes(layer: nn.Module) -> dict[str, Any]:
    """Those that ``nn.Module`` does not manage."""
    return {name: value for name, value in vars(layer).items() if name not in _EMPTY_LAYER}


def form_of(value: Any) -> Form | None:
    if isinstance(value, Tensor):
        return "tensor"
    if isinstance(value, np.ndarray):
        return "array" if value.dtype.kind in "biuf" else None
    numbers = value if isinstance(value, list) else [value]
    return "numbers" if numbers and all(isinstance(number, int | float | np.number) for number in numbers) else None


def as_tensor(value: Any) -> Tensor:
    return value.detach().to_dense() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))


def remember(network: nn.Module, forms: Mapping[str, Form]) -> None:
    """From now on its ``state_dict`` holds those too."""
    saved = network.state_dict().keys() if forms else ()
    if missing := {path: form for path, form in forms.items() if path not in saved}:
        network.register_state_dict_post_hook(partial(_save, missing))
        network.register_load_state_dict_pre_hook(partial(_load, missing))


def assign(network: nn.Module, path: str, value: Any) -> None:
    holder, name = _holder(network, path)
    present = _parts(holder).get(name)
    if isinstance(present, Tensor) and isinstance(value, Tensor) and not present.is_sparse:
        present.data = value.to(present.device, copy=True)
    elif isinstance(holder, nn.Module):
        setattr(holder, name, value)
    else:
        holder[name if isinstance(holder, dict) else int(name)] = value


def _save(forms: Mapping[str, Form], network: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    for path in forms:
        holder, name = _holder(network, path)
        if (value := _parts(holder).get(name)) is not None:
            state[prefix + path] = as_tensor(value)


def _load(forms: Mapping[str, Form], network: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for path, form in forms.items():
        if (value := state.pop(prefix + path, None)) is not None:
            assign(network, path, value if form == "tensor" else value.numpy() if form == "array" else value.tolist())


def _holder(network: nn.Module, path: str) -> tuple[Any, str]:
    *steps, name = path.split(".")
    holder: Any = network
    for step in steps:
        holder = _parts(holder)[step]
    return holder, name


def _parts(holder: Any) -> dict[str, Any]:
    if isinstance(holder, nn.Module):
        return own_attributes(holder) | dict(
            chain(holder._parameters.items(), holder._buffers.items(), holder._modules.items())
        )
    if isinstance(holder, dict):
        return {name: value for name, value in holder.items() if isinstance(name, str) and "." not in name}
    return {str(index): item for index, item in enumerate(holder)} if isinstance(holder, list | tuple) else {}


def _walk(holder: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    for name, value in _parts(holder).items():
        if id(value) in seen:
            continue
        if form_of(value) is None:
            seen.add(id(value))
            yield from _walk(value, f"{prefix}{name}.", seen)
        elif isinstance(value, Tensor) or not isinstance(holder, tuple):
            yield prefix + name, value
