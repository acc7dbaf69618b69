"""A network's head is the ``nn.Linear`` that makes its output. Its inputs are the network's features."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from trainables.errors import InputError
from trainables.networks.calling import Inputs, run

_NO_HEAD = "AdaTS, GradNorm, MGDA and feature-level RankMixup need a model whose output comes from an nn.Linear."
_KNOWN_HEADS: WeakKeyDictionary[nn.Module, str | None] = WeakKeyDictionary()
_WITHHELD: dict[int, dict[Callable[..., Any], Tensor]] = {}


def head_of(model: nn.Module, inputs: Inputs) -> nn.Module:
    """The first call for a model runs it on ``inputs``, and changes none of its state."""
    # DDP would wait for a backward pass after that run.
    model = next((layer.module for layer in model.modules() if isinstance(layer, DistributedDataParallel)), model)
    if model not in _KNOWN_HEADS:
        _KNOWN_HEADS[model] = find_head(model, inputs)
    if (name := _KNOWN_HEADS[model]) is None:
        raise InputError(_NO_HEAD)
    return model.get_submodule(name)


def find_head(model: nn.Module, inputs: Inputs) -> str | None:
    """The name of the last ``nn.Linear`` to run of those that reach the output through no other.

    Each layer's result is cut off from what came before it, so only those layers get a gradient from the output.
    One whose result has the output's shape is preferred.
    """
    results: list[tuple[str, Tensor]] = []

    def cut_off(name: str, layer: nn.Module, arguments: tuple[Tensor, ...], result: Tensor) -> Tensor:
        results.append((name, result.detach().requires_grad_()))
        return results[-1][1].clone()  # the next layer may work in place

    with ExitStack() as hooks, evaluating(model), torch.enable_grad():
        for name, layer in model.named_modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(partial(cut_off, name)))
        output = run(model, inputs)
        if not results or not output.requires_grad:
            return None
        gradients = torch.autograd.grad(output.sum(), [result for _, result in results], allow_unused=True)
    direct = [pair for pair, gradient in zip(results, gradients, strict=True) if gradient is not None]
    names = [name for name, result in direct if result.shape == output.shape]
    names = names or [name for name, result in direct if result.ndim == 2]
    return names[-1] if names else None


def last_linear(model: nn.Module) -> nn.Linear:
    """The last one registered, which need not be the head."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    if not layers:
        raise InputError(_NO_HEAD)
    return layers[-1]


@contextmanager
def intercept(head: nn.Module, visit: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Show ``visit`` each input of ``head`` on this thread. A tensor that it returns takes that input's place."""
    thread = threading.get_ident()

    def hook(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
        if threading.get_ident() != thread:
            return None
        if thread not in _WITHHELD:
            return visit(inputs[0])
        _WITHHELD[thread][visit] = inputs[0]
        return None

    with head.register_forward_pre_hook(hook):
        yield


@contextmanager
def withheld() -> Iterator[dict[Callable[..., Any], Tensor]]:
    """In this block no ``visit`` of ``intercept`` is called. It collects the last input that each would have seen."""
    thread = threading.get_ident()
    try:
        yield _WITHHELD.setdefault(thread, {})
    finally:
        _WITHHELD.pop(thread, None)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode for a block that leaves each layer's mode, and the CPU's random numbers, as they were."""
    modes = {layer: layer.training for layer in model.modules()}
    try:
        with torch.random.fork_rng(devices=[]):
            model.eval()
            yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
