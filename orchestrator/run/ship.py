"""Makes a sweep's winner into the bundle ``best/``."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import nn

from orchestrator.executors.node import read_features
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, calibrator_state
from orchestrator.run.encode import Views
from orchestrator.store.bundles import replace_bundle
from orchestrator.store.folder import BEST, WEIGHTS, trial_file
from orchestrator.store.records import by_content
from trainables.calibrators.fitting import needs_features
from trainables.data.layouts.labels import positive_index
from trainables.learners.network import FineTuning, NetworkLearner
from trainables.learners.setup import Setup
from trainables.learners.trial import Blend, Trial
from trainables.metrics.names import with_shift_mean
from trainables.networks.base import Network, build_network
from trainables.parts.plugins import Plugin
from trainables.shipping.certifying import certify_on_test
from trainables.shipping.contents import Contents
from trainables.shipping.format import BundleFolder, assemble, bundle_files, with_stored_evidence
from trainables.shipping.manifest import ARCHITECTURE, BACKBONE, FINETUNED, INPUTS, TOKENIZER, Manifest, Member
from trainables.shipping.model import State, joined_state, section
from trainables.support.seeding import seeded
from trainables.support.tensor_files import from_bytes
from trainables.views.encoders import architecture_files
from trainables.views.features import EndToEnd

_FROZEN = "features"
"""The view that all members on the pretrained backbone share."""


def ship(
    outcome: Outcome,
    views: Views,
    setup: Setup,
    plugins: Sequence[Plugin],
    positive: str | None,
    say: Callable[[str], None],
) -> Contents | None:
    """What it wrote. If there is no winner, or its weights are gone, it removes any earlier bundle."""
    store = outcome.folder.store
    stored = by_content(outcome.records)
    trials = outcome.shipped.spec.trials if outcome.winner else ()
    trained = [from_bytes(store.read(trial_file(stored[trial.key()].key, WEIGHTS))) for trial in trials]
    if not (trained and all(trained)):
        replace_bundle(store, f"{BEST}/", {})
        if trained:
            say("The winner's weights were not kept, so there is no best/. --finalists trains it again.")
        return None
    contents = _assembled(outcome, trained, views, setup, plugins, positive)
    contents = with_stored_evidence(contents, lambda name: store.read(f"{BEST}/{name}"))
    saved, calibrator = SavedPredictions(outcome.folder), contents.manifest.calibrator.name
    val, test = (saved.predictions(outcome.shipped, calibrator, split) for split in ("val", "test"))
    frozen = views.data if next(iter(contents.manifest.views), None) == _FROZEN else None
    contents = certify_on_test(contents, views.inputs, val, test, frozen)
    replace_bundle(store, f"{BEST}/", bundle_files(contents))
    return contents


def _assembled(
    outcome: Outcome,
    trained: Sequence[State],
    views: Views,
    setup: Setup,
    plugins: Sequence[Plugin],
    positive: str | None,
) -> Contents:
    """By the reader's own steps, so that what is certified is what will load."""
    record, winner = outcome.shipped, outcome.winner
    assert winner is not None
    inputs, stage = views.inputs.info, views.stage
    members, states, backbones = _members(record.spec.trials, trained, setup, stage is not None)
    if isinstance(record.spec, Blend):
        weighted = zip(members, record.spec.weights, strict=True)
        members = [member.model_copy(update={"weight": weight}) for member, weight in weighted]
    if stage and any(member.view == _FROZEN for member in members):
        frozen = EndToEnd(stage, inputs, nn.Identity())
        frozen.adapter.load_state_dict(read_features(outcome.folder, stage).section("adapter"))
        backbones = {_FROZEN: frozen.state_dict(), **backbones}
    calibrator = record.calibrations[winner.calibrator].part
    scores = {name: row for name, row in with_shift_mean(record.scores(winner.calibrator)).items() if "/" not in name}
    manifest = Manifest.parse(
        {
            "classes": inputs.classes,
            "positive": positive and inputs.classes[positive_index(positive, inputs.classes)],
            "inputs": inputs.model_copy(update={"notes": ()}),
            "views": dict.fromkeys(backbones, stage),
            "members": members,
            "combination": "sum" if isinstance(record.spec, Blend) else "mean",
            "calibrator": calibrator,
            "features": setup.anatomy.features if needs_features([calibrator]) else 0,
            "origin": {"trial": record.key, "method": winner.method, "seed": record.spec.seed, "scores": scores},
        }
    )
    calibration = calibrator_state(outcome.folder, record, winner.calibrator)
    with TemporaryDirectory() as scratch:
        described = _describe(Path(scratch), manifest, views.inputs.tokenizer, setup)
        return assemble(manifest, joined_state(backbones, states), calibration, described, plugins)


def _members(
    trials: Sequence[Trial], trained: Sequence[State], setup: Setup, has_backbone: bool
) -> tuple[list[Member], list[State], dict[str, State]]:
    """Also the state of each, and of each fine-tuned one's own backbone."""
    members = []
    states = []
    backbones = {}
    for number, (trial, state) in enumerate(zip(trials, trained, strict=True)):
        learner = trial.learner
        view = _FROZEN if has_backbone and learner.view == "features" else INPUTS
        if isinstance(learner, FineTuning):
            view = f"{FINETUNED}{number}"
            backbones[view] = {name: tensor for name, tensor in state.items() if not name.startswith("head.")}
            state = section(state, "head")
        member = Member(model=learner.model, view=view)
        if isinstance(learner, NetworkLearner):
            member = member.model_copy(update={"mirrored": learner.training.mirrors(setup.data)})
            member, state = _whole_network(member, state, trial.seed, setup)
        members.append(member)
        states.append(state)
    return members, states, backbones


def _whole_network(member: Member, state: State, seed: int, setup: Setup) -> tuple[Member, State]:
    """As the trial scored it. An attribute that the trial did not save is drawn again from its seed."""
    remembered = setup.model.habits.remembered
    habits = member.model.habits.model_copy(update={"remembered": remembered})
    model = member.model.model_copy(update={"habits": habits})
    if remembered:
        with seeded(seed, "model"):
            first = build_network(model, setup.data).state_dict()
        state = {path: first[path] for path in remembered if path in first} | state
    channels_last = setup.anatomy.channels_last and member.view == INPUTS
    return member.model_copy(update={"model": model, "head": setup.anatomy.head, "channels_last": channels_last}), state


def _describe(scratch: Path, manifest: Manifest, tokenizer: Path | None, setup: Setup) -> BundleFolder:
    """Puts there what the members need besides their weights."""
    if tokenizer:
        shutil.copytree(tokenizer, scratch / TOKENIZER)
    (scratch / BACKBONE).mkdir(parents=True)
    files: dict[str, bytes] = {}
    for stage in manifest.views.values():
        files |= {f"{BACKBONE}/{name}": content for name, content in architecture_files(stage.backbone).items()}
    if any(member.model.name == setup.model.name for member in manifest.members):
        files |= {f"{ARCHITECTURE}/{name}": content for name, content in setup.architecture.items()}
        with torch.random.fork_rng(devices=[]):
            Network.named(setup.model.name)(**setup.model.options).save_architecture(setup.data, scratch / ARCHITECTURE)
    for name, content in files.items():
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).write_bytes(content)
    return BundleFolder(scratch)
