"""The user's optimiser and scheduler, as functions that every trial can call."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import ConstantLR, OneCycleLR

from trainables.errors import InputError
from trainables.learners.network import OWN
from trainables.learners.training.optimising import FOR_OPTIMIZER, FOR_SCHEDULER, Factory
from trainables.networks.custom.source import fingerprint
from trainables.support.wording import listed

_AS_IN_A_PLAIN_LOOP = {"schedule": "constant", "weight_decay": 0, "clip_norm": None}
"""What a preset would otherwise add to the user's optimiser."""
_REPLACED = {"optimizer": ("optimizer",), "scheduler": ("schedule", "milestones", "warmup_epochs")}


def own_training(optimizer: Any, scheduler: Any, given: Mapping[str, Any]) -> tuple[dict[str, Factory], dict[str, Any]]:
    """The functions by their roles, and the settings of ``training`` that go with them. ``given`` is the user's."""
    training = given.get("training") or {}
    if _is_built(scheduler):
        if optimizer not in (None, scheduler.optimizer):
            raise InputError("The scheduler belongs to another optimiser. Pass that one, or a function for each.")
        optimizer, scheduler = scheduler.optimizer, _LikeScheduler.of(scheduler)
    if isinstance(optimizer, Optimizer):
        optimizer = _LikeOptimizer.of(optimizer)
    made: dict[str, Factory] = {}
    settings: dict[str, Any] = {}
    for role, setting, own in (("optimizer", "optimizer", optimizer), ("scheduler", "schedule", scheduler)):
        if isinstance(own, str):
            settings[setting] = own
        elif own is not None:
            for name in (name for name in _REPLACED[role] if training.get(name) not in (None, OWN, 0, [], ())):
                raise InputError(f"Your {role} takes the place of training.{name}. Drop one of them.")
            made[role] = _factory(own, role, _asked_of_optimizer(given) if role == "optimizer" else [])
            settings[setting] = OWN
    if "optimizer" in made:
        wanted = {*training, *made["optimizer"].takes}
        settings = {name: value for name, value in _AS_IN_A_PLAIN_LOOP.items() if name not in wanted} | settings
    return made, settings | ({"source": fingerprint(made)} if made else {})


def _is_built(scheduler: Any) -> bool:
    return isinstance(getattr(scheduler, "optimizer", None), Optimizer)


def _asked_of_optimizer(given: Mapping[str, Any]) -> list[str]:
    """The settings that the user has set or searches, which must not be lost on their optimiser."""
    search = given.get("search") or {}
    names = [*(given.get("training") or ()), *(search.get("ranges") or {}).get("training", ())]
    names += ["lr", "weight_decay"] if search.get("optimizer") else []
    names += ["weight_decay"] if (given.get("tune") or {}).get("weight_decays") else []
    return [name for name in FOR_OPTIMIZER if name in names]


def _factory(function: Any, role: str, asked: list[str]) -> Factory:
    """It gets the keywords that it has no default for, and those that were ``asked`` for."""
    first, offered = ("parameters", FOR_OPTIMIZER) if role == "optimizer" else ("optimizer", FOR_SCHEDULER)
    parameters = list(inspect.signature(function).parameters.values()) if callable(function) else []
    if not parameters:
        raise InputError(f"{role} must be a PyTorch {role}, or a function that makes one from the {first}.")
    named = {own.name: own for own in parameters[1:] if own.kind not in (own.VAR_KEYWORD, own.VAR_POSITIONAL)}
    needed = [name for name, own in named.items() if own.default is own.empty]
    if strangers := [name for name in needed if name not in offered]:
        raise InputError(
            f"The {role} function needs {listed(strangers)}, and after the {first} it can only be given "
            f"{listed(offered)}. Give the others a value, as with functools.partial."
        )
    bound = function.keywords if isinstance(function, partial) else {}
    for name in (name for name in asked if name not in named or name in bound):
        raise InputError(
            f"training.{name} would not reach your optimizer. Drop it, or give a function that takes {name}."
        )
    if getattr(function, "func", function) is OneCycleLR and not bound.keys() & {"total_steps", "steps_per_epoch"}:
        needed.append("total_steps")
    return Factory(function, tuple(dict.fromkeys([*needed, *asked])))


@dataclass(frozen=True)
class _LikeOptimizer:
    """Makes one of the same kind and with the same settings, for other parameters."""

    kind: type[Optimizer]
    defaults: dict[str, Any]
    group: dict[str, Any]

    @classmethod
    def of(cls, optimizer: Optimizer) -> "_LikeOptimizer":
        if len(optimizer.param_groups) > 1:
            raise InputError(
                "Each trial has a new network, to which an optimiser's groups cannot be carried over. Pass a function: "
                'lambda model: SGD([{"params": model.body.parameters()}, ...], lr=0.1).'
            )
        kind = type(optimizer)
        defaults = {name: own for name, own in optimizer.defaults.items() if name in inspect.signature(kind).parameters}
        group = {name: own for name, own in optimizer.param_groups[0].items() if name not in ("params", "param_names")}
        return cls(kind, defaults, group)

    def __call__(self, parameters: Any) -> Optimizer:
        return self.kind([{"params": parameters, **deepcopy(self.group)}], **self.defaults)


@dataclass(frozen=True)
class _LikeScheduler:
    """Makes a copy that drives another optimiser."""

    scheduler: Any

    @classmethod
    def of(cls, scheduler: Any) -> "_LikeScheduler":
        if getattr(scheduler, "last_epoch", 0) > 0:
            raise InputError("The scheduler has been stepped already. Pass a new one, with a new optimiser.")
        return cls(deepcopy(scheduler, {id(scheduler.optimizer): SimpleNamespace()}))

    def __call__(self, optimizer: Optimizer) -> Any:
        ConstantLR(optimizer, factor=1)  # a new scheduler hooks its optimiser, and a copy warns if none has
        return deepcopy(self.scheduler, {id(self.scheduler.optimizer): optimizer})
