"""Makes a user's network give each row one answer, in any batch and in any process."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from trainables.networks.attributes import remember
from trainables.networks.output_layer import withheld
from trainables.networks.tracing import NoGraph, any_batch_size, exported, obstacle
from trainables.parts.part import Habits

OBSTACLE = "why_it_has_no_graph"
"""The attribute in which a network that ships as code names the line in the user's own file."""
_DROPOUTS = {
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d),
    *(functional.alpha_dropout, functional.feature_alpha_dropout, torch.dropout),
}


def steadied(network: nn.Module, habits: Habits) -> nn.Module:
    """The same object, whose layers keep their names. It trains as it did."""
    vars(network)["forward"] = _SteadyForward(network, habits)
    remember(network, habits.remembered)
    return network


def obstacle_to_export(module: nn.Module, inputs: tuple[Tensor, ...]) -> str | None:
    """A sentence that names the line, if a user's network in ``module`` has no graph for any batch size."""
    networks = [layer for layer in module.modules() if isinstance(vars(layer).get("forward"), _SteadyForward)]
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
