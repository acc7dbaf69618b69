"""What a few lines of scikit-learn get from the same data. They fit on all of it but ``test``, as a user's would."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from orchestrator.executors.base import Executor
from orchestrator.run.encode import Views
from orchestrator.run.plan import Plan
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import ReferenceScores
from trainables import __version__
from trainables.data.base import Data
from trainables.data.cache import load_assembly
from trainables.data.info import DataInfo
from trainables.data.splitting import sample
from trainables.learners.references import OnCells, OnFeatures, OnThumbnails, OnWords, Reference, Standardised
from trainables.metrics.evaluation import evaluate
from trainables.parts.part import Part
from trainables.support.cache import cache_home, digest
from trainables.support.seeding import generator

_MOST_ROWS = 50_000
_MOST_WORK = 4e8
"""Rows times features times classes. Beyond it a reference is no longer cheap, and fits on a sample."""
_WORK_OF_A_TEXT = 1500
_SECONDS_FOR_ALL_WORK = 1800
"""A time budget below this gets less work in proportion."""
_FEWEST_ROWS = 500
_THUMBNAIL = 8
_SCORES = TypeAdapter(tuple[ReferenceScores, ...], config={"ser_json_inf_nan": "constants"})

View = Callable[[str, Tensor], np.ndarray]
"""What a reference reads of some rows of a split."""


@dataclass(frozen=True)
class _Task:
    """It holds its rows, so that a node needs none of the user's files."""

    name: str
    learner: Reference
    data: DataInfo
    fitted_on: tuple[np.ndarray, Tensor]
    test: tuple[np.ndarray, Tensor]


def fit_references(
    plan: Plan, views: Views, folder: SweepFolder, executor: Executor, say: Callable[[str], None]
) -> tuple[ReferenceScores, ...]:
    data = views.data
    earlier = folder.identity()
    if earlier.references and earlier.data.fingerprint == data.info.fingerprint:
        return earlier.references
    if data.info.pixels:
        return ()
    work = _MOST_WORK * min(1, plan.seconds_left / _SECONDS_FOR_ALL_WORK) / len(data.info.classes)
    source = plan.settings.data_part
    basis = [source.model_dump(mode="json"), data.info.fingerprint, work, __version__, version("scikit-learn")]
    cache, name = LocalStore(cache_home()), f"references/{digest(basis)}.json"
    if kept := cache.read(name):  # from another folder's sweep, so the data's files need no second reading
        return _SCORES.validate_json(kept)
    say("Fitting a scikit-learn model to compare with.")
    tasks = (
        _task(learner, view, data, limit=int(np.clip(work / width, _FEWEST_ROWS, _MOST_ROWS)))
        for learner, view, width in _references(views, source)
    )
    scores = tuple(filter(None, executor.map(_scored, tasks)))
    cache.write(name, _SCORES.dump_json(scores))
    return scores


def _references(views: Views, source: Part) -> Iterator[tuple[Reference, View, int]]:
    """Each with its view, and the work that one row is."""
    inputs, data = views.inputs.info, views.data
    if inputs.kind == "texts" or (inputs.from_table and not inputs.tokens):
        assembly = load_assembly(source)
        if encoding := assembly.encoding:
            trees = OnCells(is_category=[column.kind == "category" for column in encoding.columns])
            yield trees, lambda name, rows: assembly.values[name][rows.numpy()], len(encoding.columns)
            return
        yield OnWords(), lambda name, rows: np.array(assembly.texts[name], object)[rows.numpy()], _WORK_OF_A_TEXT
    if data.info.kind == "images":
        yield OnThumbnails(), lambda name, rows: _thumbnails(data, name, rows), 10 * _THUMBNAIL**2 * data.info.shape[2]
    elif data.info.kind == "features":
        learner = OnFeatures() if views.stage else Standardised()
        yield learner, lambda name, rows: data.splits[name].read(rows).flatten(1).numpy(), math.prod(data.info.shape)


def _thumbnails(data: Data, name: str, rows: Tensor) -> np.ndarray:
    chunks = (data.splits[name].read(chunk).permute(0, 3, 1, 2).float() for chunk in rows.split(64))
    return torch.cat([adaptive_avg_pool2d(images, _THUMBNAIL).flatten(1) for images in chunks]).numpy()


def _task(learner: Reference, view: View, data: Data, limit: int) -> _Task:
    sizes = data.info.sizes
    splits = ["train"] if data.info.folds else ["train", "calib", "val"]
    available = sum(sizes[split] for split in splits)
    rows = {split: sample(sizes[split], min(1.0, limit / available), generator("reference")) for split in splits}
    labels = torch.cat([data.targets(split, chosen) for split, chosen in rows.items()])
    fitted_on = np.concatenate([view(split, chosen) for split, chosen in rows.items()]), labels
    name = learner.name + (f", fitted on {len(labels):,} examples" if limit < available else "")
    return _Task(name, learner, data.info, fitted_on, (view("test", torch.arange(sizes["test"])), data.targets("test")))


def _scored(task: _Task) -> ReferenceScores | None:
    rows, labels = task.test
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = evaluate(task.learner.fit(*task.fitted_on, task.data)(rows), labels)
    except ValueError:  # too few examples of a class, or no word, for scikit-learn
        return None
    return ReferenceScores(name=task.name, accuracy=scores["accuracy"], nll=scores["nll"], ece=scores["ece"])
