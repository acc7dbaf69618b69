"""``peacock.sweep``."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, overload

import numpy as np
from torch import nn

from orchestrator.api.driver_process import run_elsewhere
from orchestrator.api.in_memory import Copier, is_signal, role_title
from orchestrator.api.own_datasets import gather
from orchestrator.api.own_methods import OwnMethods
from orchestrator.api.own_optimizer import own_training
from orchestrator.api.sweep_result import SweepResult, load_sweep
from orchestrator.errors import SweepStopped
from orchestrator.store.folder import IDENTITY, SweepFolder, locate
from search_spaces.request import Request
from search_spaces.schema import FLAGS
from trainables.data.info import DataInfo
from trainables.errors import InputError, unknown
from trainables.networks.custom.graph import is_own
from trainables.parts.plugins import OwnCode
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
    optimizer: Any = None,
    scheduler: Any = None,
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

    ``data`` is a path, an ``(X, y)`` pair, a DataFrame or a ``Dataset`` of ``(input, label)`` pairs, or a dict of
    those under ``train``, ``val`` and ``test``. ``shift`` is more of the same: one, a list, or a dict by name.
    ``model`` is a name, a ``model`` section, or a function from a ``DataInfo`` to a new ``nn.Module``. ``optimizer`` is
    a function of its parameters, and ``scheduler`` one of the optimiser. ``methods``, ``components`` and
    ``calibrators`` take your own losses and calibrators beside names. ``set`` takes any setting by its dotted name.

    Trials run on this program's Ray if it has one, and on this machine otherwise or with ``local``. Raises
    ``InputError`` for bad input, and ``SweepStopped`` if the sweep cannot go on or no trial succeeds.
    """
    for keyword in flags.keys() - FLAGS.keys():
        raise TypeError(str(unknown("keyword", keyword, inspect.signature(sweep).parameters)))
    keywords: dict[str, Any] = {"data": data, "shift": shift, "val_shift": val_shift, "out": out, "config": config}
    keywords |= {"model": model, "optimizer": optimizer, "scheduler": scheduler, "set": set, "dry_run": dry_run}
    request = request_for(study, flags | keywords, cache_home())
    answer = run_elsewhere(request, ray_variables(local))
    return answer if dry_run else finished(answer)


def request_for(study: str, keywords: Mapping[str, Any], cache: Path, roles: Mapping[str, np.ndarray] = {}) -> Request:
    """From the keywords of ``sweep``. Data in memory is copied to ``cache``, with any ``roles`` of its examples."""
    methods = OwnMethods.among(keywords)
    keywords = {**keywords, **methods.keywords}
    asked = Request.of_flags(study, {**keywords, "data": None, "shift": None, "val_shift": None})
    objects, training = own_training(keywords.get("optimizer"), keywords.get("scheduler"), asked.overrides)
    sections = {"training": training, "options": methods.options, "model": _model_section(keywords.get("model"))}
    own: dict[str, Any] = {**objects, **methods.losses}
    if callable(keywords.get("model")):
        own["model"] = keywords["model"]

    data, shift, val_shift = map(keywords.get, ("data", "shift", "val_shift"))
    gathered = gather(data, _data_settings(asked, data), "model" in own)
    is_raw = "model" in own and not gathered.normalisation and is_signal(gathered.data)
    copier, roles = Copier(cache, is_raw, gathered), {**roles, **gathered.roles}
    sections["data"] = gathered.settings | {f"{role}_column": role_title(role) for role in roles}
    if is_raw:
        sections["data"]["raw_arrays"] = True
    if gathered.afresh is not None:
        own["data"] = gathered.afresh
    paths = {
        "data": None if data is None else str(copier.path(gathered.data, "data", roles)),
        "shift": None if shift is None else [str(path) for path in copier.paths(shift)],
        "val_shift": None if val_shift is None else str(copier.path(val_shift, "val_shift")),
    }
    request = Request.of_flags(study, {**keywords, **paths}, [{name: one for name, one in sections.items() if one}])
    code = OwnCode.of(own, _own_modules()) if own else None
    return request.model_copy(update={"own_code": code, "plugins": (*request.plugins, *methods.plugins)})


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


def _model_section(model: Model) -> dict[str, Any]:
    if isinstance(model, nn.Module):
        raise InputError("Each trial needs a new network. Pass a function that builds one: model=lambda info: Net().")
    if callable(model):
        return {"name": "python", "function": getattr(model, "__name__", type(model).__name__)}
    if not isinstance(model, str | Mapping | None):
        raise InputError(f"model must be a name, or a function that builds an nn.Module, not {model!r}.")
    return {"name": model} if isinstance(model, str) else dict(model or {})


def _data_settings(asked: Request, data: Any) -> dict[str, Any]:
    """Those that the user has set, over those that the sweep's folder has settled."""
    if data is None or isinstance(data, str | os.PathLike):
        return {}
    folder = SweepFolder(locate(asked.out, "data"))
    settled = folder.identity().settled if folder.store.exists(IDENTITY) else {}
    return {**settled.get("data", {}), **asked.overrides.get("data", {})}


def _own_modules() -> list[ModuleType]:
    """Those that this program has imported from files of the user's."""
    modules = (own for own in list(sys.modules.values()) if type(own) is ModuleType and own.__name__ != "__main__")
    files = {module: str(vars(module).get("__file__")) for module in modules}
    found = {module: file for module, file in files.items() if file.endswith(".py") and "site-packages" not in file}
    return [module for module, file in found.items() if is_own(file) and Path(file).is_file()]


def ray_variables(local: bool) -> dict[str, str]:
    ray = sys.modules.get("ray")
    if local:
        return {"RAY_ADDRESS": "local"}
    return {"RAY_ADDRESS": ray.get_runtime_context().gcs_address} if ray and ray.is_initialized() else {}
