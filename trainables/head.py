"""Access to the features that enter a model's last linear layer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor, nn

from trainables.errors import InputError


def last_linear(model: nn.Module) -> nn.Linear:
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    if not layers:
        raise InputError(
            "AdaTS, GradNorm, MGDA and feature-level RankMixup need a model whose last layer is nn.Linear."
        )
    return layers[-1]


@contextmanager
def intercept(head: nn.Module, visit: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Show ``visit`` each input of ``head``. A tensor that it returns takes that input's place."""
    with head.register_forward_pre_hook(lambda _, inputs: visit(inputs[0])):
        yield
