"""``peacock.sweep``."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from torch import nn

from orchestrator.api.driver_process import run_elsewhere
from orchestrator.api.in_memory import Copier, is_signal, role_title
from orchestrator.api.results import SweepResult, load_sweep
from orchestrator.errors import SweepStopped
from search_spaces.request import Request
from search_spaces.schema import FLAGS
from trainables.data.info import DataInfo
from trainables.errors import InputError, unknown
from trainables.parts.plugins import Builder
from trainables.support.cache import cache_home

Model = str | Mapping[str, Any] | Callable[[DataInfo], nn.Module] | None


@overload
def sweep(study: str = ..., *, dry_run: Literal[True], **keywords: Any) -> str: ...
@overload
def sweep(study: str = ..., *, dry_run: Literal[False] = ..., **keywords: Any) -> SweepResult: ...
def sweep(
    study: str = "components",
    *,
    data: Any = None,
    model: Model = None,
    shift: Any = None,
    val_shift: Any = None,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | Iterable[str] = (),
    local: bool = False,
    dry_run: bool = False,
    **flags: Any,
) -> SweepResult | str:
    """Run a study, or resume it. The keywords are the flags of ``peacock sweep``; ``dry_run`` returns the estimate.

    ``data`` is a path, an ``(X, y)`` pair, a DataFrame or a ``Dataset`` of ``(input, label)`` pairs. ``shift`` is more
    of the same: one, a list, or a dict by name. ``model`` is a name, a ``model`` section, or a function from a
    ``DataInfo`` to a new ``nn.Module``. ``set`` takes any setting by its dotted name.

    Trials run on this program's Ray if it has one, and on this machine otherwise or with ``local``. Raises
    ``InputError`` for bad input, and ``SweepStopped`` if the sweep cannot go on or no trial succeeds.
    """
    for keyword in flags.keys() - FLAGS.keys():
        raise TypeError(str(unknown("keyword", keyword, inspect.signature(sweep).parameters)))
    keywords = {"data": data, "model": model, "shift": shift, "val_shift": val_shift, "out": out, "config": config}
    request = request_for(study, flags | keywords | {"set": set, "dry_run": dry_run}, cache_home())
    answer = run_elsewhere(request, ray_variables(local))
    return answer if dry_run else finished(answer)


def request_for(study: str, keywords: Mapping[str, Any], cache: Path, roles: Mapping[str, np.ndarray] = {}) -> Request:
    """From the keywords of ``sweep``. Data in memory is copied to ``cache``, with any ``roles`` of its examples."""
    data, model, shift, val_shift = map(keywords.get, ("data", "model", "shift", "val_shift"))
    builder = _builder(model)
    copier = Copier(cache, raw=builder is not None and is_signal(data))
    layers: list[dict[str, Any]] = [{"data": {"raw_arrays": True}}] if copier.raw else []
    layers += [{"data": {f"{role}_column": role_title(role)}} for role in roles]
    if model is not None:
        section = {"name": "python", "function": builder.name} if builder else model
        layers.append({"model": {"name": section} if isinstance(section, str) else section})
    paths = {
        "data": None if data is None else str(copier.path(data, "data", roles)),
        "shift": None if shift is None else [str(path) for path in copier.paths(shift)],
        "val_shift": None if val_shift is None else str(copier.path(val_shift, "val_shift")),
    }
    return Request.of_flags(study, {**keywords, **paths}, layers).model_copy(update={"builder": builder})


def finished(address: str) -> SweepResult:
    result = load_sweep(address, trust_plugins=True)  # they are the caller's own
    if result.winner is None:
        raise SweepStopped("\n  ".join(["No method finished all its seeds:", *result.failures]))
    if result.failures:
        warnings.warn("\n  ".join(["Some trials failed:", *result.failures]), stacklevel=3)
    return result


def _with_flags(signature: inspect.Signature) -> inspect.Signature:
    """``**flags`` spelt out, for ``help`` and for a notebook's completions."""
    *named, _ = signature.parameters.values()
    others = (keyword for keyword in FLAGS if keyword not in signature.parameters)
    flags = (inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None) for keyword in others)
    return signature.replace(parameters=[*named, *flags])


sweep.__signature__ = _with_flags(inspect.signature(sweep))  # type: ignore[attr-defined]


def _builder(model: Model) -> Builder | None:
    if isinstance(model, nn.Module):
        raise InputError("Each trial needs a new network. Pass a function that builds one: model=lambda info: Net().")
    if callable(model):
        return Builder.of(model)
    if not isinstance(model, str | Mapping | None):
        raise InputError(f"model must be a name, or a function that builds an nn.Module, not {model!r}.")
    return None


def ray_variables(local: bool) -> dict[str, str]:
    ray = sys.modules.get("ray")
    if local:
        return {"RAY_ADDRESS": "local"}
    return {"RAY_ADDRESS": ray.get_runtime_context().gcs_address} if ray and ray.is_initialized() else {}
