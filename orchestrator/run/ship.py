"""Writes a sweep's winner as the bundle ``best/``."""

from collections.abc import Callable, Mapping, Sequence

from orchestrator.executors.node import trained_weights, with_backbone
from orchestrator.export.bundles import files_in, plugin_files, plugins_behind, remove_bundle, write_bundle
from orchestrator.export.held_out import as_shipped, guarantees_from, held_out_files, priors_of
from orchestrator.export.network import architecture_of, whole_network
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, calibrator_state
from orchestrator.results.ranking import Candidate
from orchestrator.run.encode import Views
from orchestrator.store.files import Store
from orchestrator.store.folder import BEST
from orchestrator.store.records import by_content
from trainables.calibrators.fitting import needs_features
from trainables.data.layouts.labels import positive_index
from trainables.learners.setup import Setup
from trainables.metrics.names import with_shift_mean
from trainables.parts.plugins import Plugin
from trainables.shipping import manifest as names
from trainables.shipping.decisions.seen import certifying_test_rows
from trainables.shipping.manifest import Manifest
from trainables.support.tensor_files import to_bytes
from trainables.views.encoders import architecture_files


def ship(
    outcome: Outcome,
    views: Views,
    setup: Setup,
    plugins: Sequence[Plugin],
    positive: str | None,
    say: Callable[[str], None],
) -> None:
    if not _export_winner(outcome, views, setup, plugins, positive):
        remove_bundle(outcome.folder.store, f"{BEST}/")
        if outcome.winner:
            say("The winner's weights were not kept, so there is no best/. --finalists trains it again.")


def _export_winner(
    outcome: Outcome, views: Views, setup: Setup, plugins: Sequence[Plugin], positive: str | None
) -> bool:
    """False if there is no winner, or its weights are gone."""
    winner = outcome.winner
    if winner is None:
        return False
    folder = outcome.folder
    data = views.inputs
    stage = views.stage
    anatomy = setup.anatomy
    record = outcome.shipped
    saved = SavedPredictions(folder)
    stored = by_content(outcome.records)
    keys = [stored[trial.key()].key for trial in record.spec.trials]
    weights = trained_weights(folder, keys)
    if not weights:
        return False
    head = None if winner.members else anatomy.head
    if stage:
        head = None if head is None else f"head.{head}".rstrip(".")
        if not winner.is_finetuned:
            weights = with_backbone(folder, stage, data.info, record.spec.learner.model, keys).state_dict()
    model, weights = whole_network(setup, record.spec, weights)
    calibrator = record.calibrations[winner.calibrator].part
    used = plugins_behind([model, calibrator], plugins)
    files = {
        names.WEIGHTS: to_bytes(weights),
        names.CALIBRATOR: to_bytes(calibrator_state(folder, record, winner.calibrator)),
    }
    files |= plugin_files(used)
    files |= files_in(data.tokenizer, names.TOKENIZER) if data.tokenizer else {}
    if stage:
        files |= {f"{names.BACKBONE}/{name}": text for name, text in architecture_files(stage.backbone).items()}
    files |= architecture_of(setup)
    scores = {
        split: row for split, row in with_shift_mean(record.scores(winner.calibrator)).items() if "/" not in split
    }
    manifest = Manifest.parse(
        {
            "classes": data.info.classes,
            "calibrator": calibrator,
            "features": anatomy.features if needs_features([calibrator]) else 0,
            "model": model,
            "head": head,
            "watched": _watched_layer(winner, views, setup),
            **priors_of(saved.predictions(record, winner.calibrator, "val")),
            "positive": positive and data.info.classes[positive_index(positive, data.info.classes)],
            "channels_last": anatomy.channels_last and not stage,
            "inputs": data.info.model_copy(update={"notes": ()}),
            "stage": stage and stage.model_copy(update={"features": stage.features.model_copy(update={"notes": ()})}),
            "members": len(record.spec.trials),
            "shares_backbone": not (winner.is_finetuned and winner.members),
            "plugins": [plugin.filename for plugin in used],
            "origin": {"trial": record.key, "method": winner.method, "seed": record.spec.seed, "scores": scores},
        }
    )
    guarantees = None
    if not data.info.pixels:
        scored = saved.predictions(record, winner.calibrator, "test")
        test = as_shipped(data, manifest, files, scored) if stage else scored
        frozen = views.data if stage and not winner.is_finetuned and test is scored else None
        certifying = certifying_test_rows(data)
        files |= _unchanged(folder.store, files) or held_out_files(data, frozen, manifest, files, test, certifying)
        if certifying.any():
            guarantees = guarantees_from(test.rows(certifying))
    write_bundle(folder.store, f"{BEST}/", manifest, files, guarantees)
    return True


def _unchanged(store: Store, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """What the same model already keeps of its data, since measuring that again can take minutes."""
    is_same = all(store.read(f"{BEST}/{name}") == files[name] for name in (names.CALIBRATOR, names.WEIGHTS))
    stored = {name: store.read(f"{BEST}/{name}") for name in (names.FAMILIARITY, names.PROFILE, names.SEEN)}
    kept = {name: content for name, content in stored.items() if content}
    return kept if is_same and kept.keys() == stored.keys() else {}


def _watched_layer(winner: Candidate, views: Views, setup: Setup) -> str | None:
    """What follows a backbone, or else the layer that makes the output."""
    layer = "head" if views.stage else setup.anatomy.head
    is_repeated = winner.members and (winner.is_finetuned or not views.stage)
    return f"0.{layer}".rstrip(".") if is_repeated and layer is not None else layer
