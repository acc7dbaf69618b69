"""A trial's optimiser and the schedule of its learning rate, from the settings or from the user's own functions."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, OneCycleLR, ReduceLROnPlateau

from trainables.errors import InputError
from trainables.learners.network import OWN, Training
from trainables.metrics.names import History
from trainables.networks.custom.graph import blaming
from trainables.parts.plugins import carried

FOR_OPTIMIZER = ("lr", "momentum", "weight_decay")
_ALL_STEPS = ("steps", "total_steps", "num_training_steps")
FOR_SCHEDULER = ("epochs", "steps_per_epoch", *_ALL_STEPS)
"""What the user's functions can ask for, by the names of their parameters."""


@dataclass(frozen=True)
class Factory:
    """The user's function, and the keywords that it is called with."""

    function: Callable[..., Any]
    takes: tuple[str, ...] = ()

    def __call__(self, first: Any, offered: dict[str, Any]) -> Any:
        return self.function(first, **{name: offered[name] for name in self.takes})


def optimizer_for(model: nn.Module, training: Training) -> Optimizer:
    if training.optimizer == OWN:
        return _own_optimizer(model, training)
    shared: dict[str, Any] = {"lr": training.lr, "weight_decay": training.weight_decay, "fused": True}
    if training.optimizer == "sgd":
        return torch.optim.SGD(model.parameters(), momentum=training.momentum, **shared)
    return (torch.optim.Adam if training.optimizer == "adam" else torch.optim.AdamW)(model.parameters(), **shared)


def _own_optimizer(model: nn.Module, training: Training) -> Optimizer:
    make, offered = carried("optimizer").value, training.model_dump()
    try:
        optimizer = make(list(model.parameters()), offered)
    except AttributeError:  # it asked for `.parameters()` or for a layer
        optimizer = make(model, offered)
    if not isinstance(optimizer, Optimizer):
        raise InputError(f"The optimizer function must return a torch optimiser, not a {type(optimizer).__name__}.")
    if {weight for group in optimizer.param_groups for weight in group["params"]}.isdisjoint(model.parameters()):
        raise InputError(
            "The optimizer function ignores its argument, so it would train none of a trial's weights. Write it as "
            "lambda parameters: torch.optim.RMSprop(parameters, lr=1e-3)."
        )
    return optimizer


def plain_state(optimizer: Optimizer) -> dict[str, Any]:
    """A scheduler that computes with NumPy leaves its numbers in the groups, and a checkpoint cannot hold them."""
    state = optimizer.state_dict()
    groups = [
        {name: value.item() if isinstance(value, np.generic) else value for name, value in group.items()}
        for group in state["param_groups"]
    ]
    return state | {"param_groups": groups}


def load_state(optimizer: Optimizer, state: dict[str, Any]) -> None:
    """Into the groups that it has, which a scheduler may hold. PyTorch puts new ones in their place."""
    groups = optimizer.param_groups
    optimizer.load_state_dict(state)
    for group, loaded in zip(groups, optimizer.param_groups, strict=True):
        group.update(loaded)
    optimizer.param_groups = groups


class Schedule:
    """Follows the settings. Each of the optimiser's groups keeps its own full rate."""

    def __init__(self, optimizer: Optimizer, training: Training, batches: int) -> None:
        self._optimizer = optimizer
        self._training = training
        self._batches = batches
        self._full = [group["lr"] for group in optimizer.param_groups]

    @property
    def lr(self) -> float:
        return float(self._optimizer.param_groups[0]["lr"])

    def before_batch(self, epoch: int, batch: int) -> None:
        share = self._training.lr_share(epoch, batch, self._batches)
        for group, full in zip(self._optimizer.param_groups, self._full, strict=True):
            group["lr"] = full * share

    def after_batch(self) -> None:
        pass

    def after_epoch(self, row: dict[str, float]) -> None:
        """``row`` is that of the history."""

    def restore(self, history: History) -> None:
        """A new one goes through the finished epochs again.

        That restores any scheduler, where its ``state_dict`` may be missing, or hold functions that cannot be saved.
        """
        with warnings.catch_warnings(action="ignore"):  # PyTorch's, that the optimiser has made no step
            for row in history:
                for _ in range(self._batches):
                    self.after_batch()
                self.after_epoch(row)


class OwnSchedule(Schedule):
    """Steps the user's scheduler as their own loop would."""

    def __init__(self, optimizer: Optimizer, training: Training, batches: int) -> None:
        super().__init__(optimizer, training, batches)
        make = carried("scheduler").value
        self._steps = training.epochs * batches
        offered = {"epochs": training.epochs, "steps_per_epoch": batches, **dict.fromkeys(_ALL_STEPS, self._steps)}
        self._scheduler = scheduler = make(optimizer, offered)
        if not hasattr(scheduler, "step") or getattr(scheduler, "optimizer", optimizer) is not optimizer:
            raise InputError(
                "The scheduler function must return a scheduler of the optimiser that it is given. Write it as "
                "lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 10)."
            )
        counts_steps = bool(set(make.takes) - {"epochs"}) or _is_for_batches(scheduler)
        unit = training.step_each or ("batch" if counts_steps else "epoch")
        self.step_each = "epoch" if isinstance(scheduler, ReduceLROnPlateau) else unit
        self._done = 0

    def before_batch(self, epoch: int, batch: int) -> None:
        pass

    def after_batch(self) -> None:
        """A cycle that was sized for another number of batches is stretched over these."""
        if self.step_each == "batch":
            length = self._scheduler.total_steps if isinstance(self._scheduler, OneCycleLR) else self._steps
            for _ in range((self._done + 1) * length // self._steps - self._done * length // self._steps):
                self._scheduler.step()
            self._done += 1

    def after_epoch(self, row: dict[str, float]) -> None:
        if isinstance(self._scheduler, ReduceLROnPlateau):
            self._scheduler.step(row["val/nll" if self._scheduler.mode == "min" else "val/accuracy"])
        elif self.step_each == "epoch":
            self._scheduler.step()


def schedule_for(optimizer: Optimizer, training: Training, batches: int) -> Schedule:
    return (OwnSchedule if training.schedule == OWN else Schedule)(optimizer, training, batches)


def _is_for_batches(scheduler: Any) -> bool:
    """PyTorch's two cycles, whatever chains one of them, and the schedules of transformers."""
    rules = (getattr(rule, "func", rule) for rule in getattr(scheduler, "lr_lambdas", ()))
    return (
        isinstance(scheduler, OneCycleLR | CyclicLR)
        or any(str(getattr(rule, "__module__", "")).startswith("transformers.") for rule in rules)
        or any(map(_is_for_batches, getattr(scheduler, "_schedulers", ())))
    )


def rehearse(model: nn.Module, training: Training, batches: int) -> Schedule:
    """One step of the optimiser and the whole schedule, so that a fault in the user's code shows before training."""
    use = (
        "The one is made from the network's parameters and the other from the optimiser, and each is stepped without "
        f"arguments, for {training.epochs} epochs of {batches} batches."
    )
    with blaming("optimizer or scheduler", use):
        optimizer = optimizer_for(model, training)
        schedule = schedule_for(optimizer, training, batches)
        for weight in model.parameters():
            weight.grad = torch.zeros_like(weight) if weight.requires_grad else None
        optimizer.step()
        schedule.restore([{"val/nll": 1, "val/accuracy": 0}] * training.epochs)
    return schedule
