"""Makes a user's network give each row one answer, in any batch and in any process.

For that its ``state_dict`` must also hold the values that it keeps elsewhere, such as ``self.w = torch.randn(...)``.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from trainables.networks.custom.graph import NoGraph, any_batch_size, exported, obstacle
from trainables.networks.output_layer import withheld
from trainables.parts.part import Form, Habits
from trainables.parts.plugins import source_digest

OBSTACLE = "why_it_has_no_graph"
"""The attribute in which a network that ships as code names the line in the user's own file."""
_DROPOUTS = {
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d),
    *(functional.alpha_dropout, functional.feature_alpha_dropout, torch.dropout),
}
EMPTY_LAYER = vars(nn.Module())


def steadied(network: nn.Module, habits: Habits) -> nn.Module:
    """The same object, whose layers keep their names. It trains as it did."""
    vars(network)["forward"] = _SteadyForward(network, habits)
    remember(network, habits.remembered)
    return network


def obstacle_to_export(module: nn.Module, inputs: tuple[Tensor, ...]) -> str | None:
    """A sentence that names the line, if a user's model in ``module`` has no graph for any batch size."""
    networks = [
        layer
        for layer in module.modules()
        if isinstance(vars(layer).get("forward"), _SteadyForward) or source_digest(type(layer))
    ]
    try:
        if networks:
            exported(module, inputs)
    except Exception as error:
        return getattr(networks[0], OBSTACLE, obstacle(error))
    return None


class _SteadyForward:
    def __init__(self, network: nn.Module, habits: Habits) -> None:
        self._network = network
        self._forward = network.forward
        self._habits = habits

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._network.training:
            return self._forward(inputs)
        with ExitStack() as modes:
            if self._habits.noisy:
                modes.enter_context(_WithoutNoise())
            if torch.compiler.is_exporting():
                modes.enter_context(any_batch_size(self._network, inputs))
                if self._habits.mixes_rows:
                    self._forward(inputs)  # which fails at the user's line, if a branch on values is the cause
                    raise NoGraph("it lets the rows of a batch affect each other, so each has to be run alone")
            parts = [self._run(rows) for rows in (inputs.split(1) if self._habits.mixes_rows else [inputs])]
        for visit in parts[0][1]:
            visit(_joined([features[visit] for _, features in parts if visit in features]))
        return _joined([logits for logits, _ in parts])

    def _run(self, rows: Tensor) -> tuple[Tensor, dict[Callable[..., Any], Tensor]]:
        """A single row goes in twice, since ``squeeze()`` would drop its dimension and a graph holds from two up.

        An ONNX graph cannot ask how many rows it has, so it always repeats the first.
        """
        count = rows.shape[0]
        with withheld() as features:
            if count != 1 and not (torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()):
                return self._forward(rows), features
            logits = self._forward(torch.cat([rows, rows[:1]]))
        return logits[:count], {visit: values[:count] for visit, values in features.items()}


class _WithoutNoise(TorchFunctionMode):
    """Puts the mean in place of each random draw, as eval mode does for a dropout layer."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DROPOUTS or func is torch.bernoulli:
            return args[0] if args else kwargs["input"]
        if func is functional.gumbel_softmax:
            return (args[0] / kwargs["tau"]).softmax(kwargs["dim"])
        if func is functional.scaled_dot_product_attention:
            return func(
                *args[:4], **dict(zip(("dropout_p", "is_causal"), args[4:], strict=False)) | kwargs | {"dropout_p": 0.0}
            )
        if func in (torch.randn, torch.rand, torch.randn_like, torch.rand_like) and not kwargs.get("generator"):
            zeros = torch.zeros if func in (torch.randn, torch.rand) else torch.zeros_like
            mean = 0.5 if func in (torch.rand, torch.rand_like) else 0
            return zeros(*args, **{name: value for name, value in kwargs.items() if name != "generator"}) + mean
        if func in (torch.normal, Tensor.normal_):
            named = dict(zip(("mean", "std", "size"), args[func is Tensor.normal_ :], strict=False)) | kwargs
            if func is Tensor.normal_:
                return args[0].fill_(named.get("mean", 0))
            return torch.zeros_like(func(*args, **kwargs)) + named["mean"]
        return func(*args, **kwargs)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def unsaved(network: nn.Module) -> dict[str, Any]:
    """By dotted path, which may lead through plain lists and dicts and the layers in them."""
    seen = {id(value) for value in network.state_dict(keep_vars=True).values()}
    return dict(_walk(network, "", seen))


def own_attributes(layer: nn.Module) -> dict[str, Any]:
    """Those that ``nn.Module`` does not manage."""
    return {name: value for name, value in vars(layer).items() if name not in EMPTY_LAYER}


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
