"""``peacock.sweep``."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

from torch import nn

from orchestrator.api.driver_process import run_elsewhere
from orchestrator.api.in_memory import as_path, as_paths, is_signal
from orchestrator.api.results import SweepResult, load_sweep
from orchestrator.errors import SweepStopped
from search_spaces.documents import assignments
from search_spaces.request import Request
from search_spaces.shortcuts import shortcut_settings
from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.parts.builder import Builder

Names = str | Sequence[str] | None
Model = str | Mapping[str, Any] | Callable[[DataInfo], nn.Module] | None


@overload
def sweep(study: str = ..., *, dry_run: Literal[True], **keywords: Any) -> str: ...
@overload
def sweep(study: str = ..., *, dry_run: Literal[False] = ..., **keywords: Any) -> SweepResult: ...
def sweep(  # type: ignore[misc]
    study: str = "components",
    *,
    data: Any = None,
    model: Model = None,
    shift: Any = None,
    val_shift: Any = None,
    positive: Any = None,
    out: str | os.PathLike[str] | None = None,
    preset: str | None = None,
    learners: Names = None,
    components: Names = None,
    methods: Names = None,
    calibrators: Names = None,
    seeds: int | None = None,
    epochs: int | None = None,
    finalists: int | None = None,
    max_members: int | None = None,
    objective: Names = None,
    select_on: str | None = None,
    workers: int | None = None,
    screen: bool | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    prune: bool | None = None,
    finetune: bool | None = None,
    config: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | Iterable[str] = (),
    local: bool = False,
    dry_run: bool = False,
) -> SweepResult | str:
    """Run a study, or resume it. The keywords are the flags of ``peacock sweep``; ``dry_run`` returns the estimate.

    ``data`` is a path, an ``(X, y)`` pair, a DataFrame or a ``Dataset`` of ``(input, label)`` pairs. ``shift`` is more
    of the same: one, a list, or a dict by name. ``model`` is a name, a ``model`` section, or a function from a
    ``DataInfo`` to a new ``nn.Module``. ``set`` takes any setting by its dotted name.

    Trials run on this program's Ray if it has one, and on a private one otherwise or with ``local``. Raises
    ``InputError`` for bad input, and ``SweepStopped`` if the sweep cannot go on or no trial succeeds.
    """
    shortcuts = dict(locals())
    layers = assignments(set)
    builder = _builder(model)
    if model is not None:
        section = {"name": "python", "function": builder.name} if builder else model
        layers.insert(0, {"model": {"name": section} if isinstance(section, str) else section})
    raw = builder is not None and is_signal(data)
    if raw:
        layers.insert(0, {"data": {"raw_arrays": True}})
    shortcuts["data"] = None if data is None else str(as_path(data, "data", raw))
    shortcuts["shift"] = None if shift is None else [str(path) for path in as_paths(shift, raw)]
    shortcuts["val_shift"] = None if val_shift is None else str(as_path(val_shift, "val_shift", raw))
    layers += shortcut_settings(study, shortcuts)
    request = Request.gather(study, Path(config) if config else None, layers, os.fspath(out) if out else None, dry_run)

    answer = run_elsewhere(request.model_copy(update={"builder": builder}), _ray_variables(local))
    if dry_run:
        return answer
    result = load_sweep(answer, trust_plugins=True)  # they are the caller's own
    if result.winner is None:
        raise SweepStopped("\n  ".join(["No method finished all its seeds:", *result.failures]))
    if result.failures:
        warnings.warn("\n  ".join(["Some trials failed:", *result.failures]), stacklevel=2)
    return result


def _builder(model: Model) -> Builder | None:
    if isinstance(model, nn.Module):
        raise InputError("Each trial needs a new network. Pass a function that builds one: model=lambda info: Net().")
    if callable(model):
        return Builder.of(model)
    if not isinstance(model, str | Mapping | None):
        raise InputError(f"model must be a name, or a function that builds an nn.Module, not {model!r}.")
    return None


def _ray_variables(local: bool) -> dict[str, str]:
    ray = sys.modules.get("ray")
    if local:
        return {"RAY_ADDRESS": "local"}
    return {"RAY_ADDRESS": ray.get_runtime_context().gcs_address} if ray and ray.is_initialized() else {}
