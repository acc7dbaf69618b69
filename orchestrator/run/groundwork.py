"""The work between the checks and the first trial, which all trials share."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

from orchestrator.executors.base import Executor
from orchestrator.executors.placement import executor_for
from orchestrator.run import budget
from orchestrator.run.encode import Encoding
from orchestrator.run.memory import with_memory_plan
from orchestrator.run.plan import Launch
from orchestrator.run.references import fit_references
from orchestrator.run.tune import with_weight_decay
from orchestrator.store.folder import IDENTITY, features_file
from orchestrator.store.opening import initialise
from orchestrator.store.records import Reference
from orchestrator.terminal import redirected
from trainables.support.tensor_files import from_bytes, to_bytes
from trainables.views.features import Features


def lay_groundwork(launch: Launch, is_bound: bool) -> Launch:
    """Encode, measure the memory, tune, fit the references and plan the time; then write the folder's first files.

    A folder that has results ``is_bound`` to the settings that decide them.
    """
    with tempfile.TemporaryDirectory() as scratch, redirected(log := Path(scratch, "log")) as terminal:
        say = partial(print, file=terminal)
        with executor_for(launch.settings.run, log, say) as executor:
            launch = _encoded(launch, executor, is_bound, terminal)
            launch = with_memory_plan(launch, executor, is_bound, say)
            launch = with_weight_decay(launch, say)
            references = _references(launch, terminal)
            if launch.settings.minutes and not launch.study.samples:
                launch = budget.with_fewer_trials(launch, executor, not is_bound, say)
    initialise(
        launch.folder, launch.settings, launch.request.plugins, launch.data, launch.inputs, launch.settled, references
    )
    return launch


def _encoded(launch: Launch, executor: Executor, is_bound: bool, terminal: TextIO) -> Launch:
    """The folder keeps the features, so that workers can read them and a later study encodes nothing."""
    if launch.stage is None:
        return launch
    store = launch.folder.store
    features = Features(from_bytes(store.read(features_file(launch.data.info.fingerprint))))
    if not features.section("features").keys() >= launch.data.splits.keys():
        encoding = Encoding(launch.stage, launch.inputs, launch.settings.training)
        if launch.settings.minutes and not is_bound:
            smaller = budget.with_smaller_inputs(launch, encoding.seconds(executor), partial(print, file=terminal))
            if smaller.stage and smaller is not launch:
                launch = smaller
                encoding = Encoding(smaller.stage, launch.inputs, launch.settings.training)
        features = encoding.run(executor, terminal)
        store.write(features_file(launch.data.info.fingerprint), to_bytes(features.tensors))
    return replace(launch, data=features.data(launch.data.info))


def _references(launch: Launch, terminal: TextIO) -> tuple[Reference, ...]:
    if launch.folder.store.exists(IDENTITY):
        earlier = launch.folder.identity()
        if earlier.references and earlier.data.fingerprint == launch.data.info.fingerprint:
            return earlier.references
    print("Fitting a scikit-learn model to compare with.", file=terminal)
    return fit_references(launch)
