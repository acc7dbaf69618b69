"""Which of a network's weights a result depends on."""

from typing import Any

from torch import Tensor, nn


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
