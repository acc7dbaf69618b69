"""What a bundle keeps of its data, to make decisions with."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orchestrator.export.bundles import write_bundle
from orchestrator.store.files import LocalStore
from trainables.calibrators.predictions import Predictions
from trainables.data.base import Data
from trainables.data.splitting import sample
from trainables.data.tabular.encoding import TableEncoding
from trainables.metrics.groups import crowding_of
from trainables.shipping.decisions.drift import TRAITS, Measures, Profile, joined, of_probabilities
from trainables.shipping.decisions.familiarity import Familiarity
from trainables.shipping.decisions.guarantees import Guarantees
from trainables.shipping.decisions.seen import Seen
from trainables.shipping.decisions.traits import Traits
from trainables.shipping.loading import Contents, files_of, load_contents
from trainables.shipping.manifest import Manifest
from trainables.support.seeding import generator

_SAMPLE = 1000
_CHEAP_SAMPLE = 5000
_COMPARED_ROWS = 32
_BATCH_SIZE = 64


def guarantees_from(certifying: Predictions) -> Guarantees:
    return Guarantees.of(_probabilities(certifying), certifying.labels.numpy(), certifying.sources.numpy())


def profile_of(held_out: Predictions, measures: Measures) -> Profile:
    """``measures`` are those of the same rows' inputs and features."""
    measures = measures | of_probabilities(_probabilities(held_out))
    return Profile.of(measures, held_out.labels.numpy(), held_out.logits.shape[1], held_out.sources.numpy())


def priors_of(held_out: Predictions) -> dict[str, Any]:
    """The manifest's fields about class frequencies."""
    priors = held_out.logits.softmax(1).mean(0, dtype=torch.float64).clamp(min=1e-12)
    worth = len(held_out.labels) / crowding_of(held_out.sources.numpy())
    return {"priors": tuple(priors.tolist()), "priors_from": worth}


@torch.no_grad()
def as_shipped(inputs: Data, manifest: Manifest, files: Mapping[str, bytes], scored: Predictions) -> Predictions:
    """The bundle's own test predictions: ``scored`` itself, unless the stored features came from other arithmetic."""
    module = _loaded(manifest, files).module
    test = inputs.splits["test"]
    rows = sample(len(test), _COMPARED_ROWS, generator("compared"))
    if (module(test.read(rows)) - scored.logits[rows].softmax(1)).abs().max() < 1e-4:
        return scored
    probabilities = torch.cat([module(test.read(rows)) for rows in torch.arange(len(test)).split(_BATCH_SIZE)])
    return replace(scored, logits=probabilities.log())


def held_out_files(
    inputs: Data,
    frozen: Data | None,
    manifest: Manifest,
    files: Mapping[str, bytes],
    test: Predictions,
    certifying: Tensor,
) -> dict[str, bytes]:
    """A ``frozen`` backbone's features are known already. Any other network is run here, on a sample."""
    is_cheap = frozen is not None or inputs.info.kind == "features"
    training = sample(len(inputs.splits["train"]), _SAMPLE, generator("familiar"))
    usual = certifying.nonzero()[:, 0] if certifying.any() else torch.arange(len(test.labels))
    usual = usual[sample(len(usual), _CHEAP_SAMPLE if is_cheap else _SAMPLE, generator("familiar"))]
    is_table = inputs.info.from_table
    traits = Traits(inputs.info, TableEncoding.read(inputs.tokenizer) if inputs.tokenizer and is_table else None)
    measures = joined({TRAITS: traits(inputs.splits["test"].read(rows))} for rows in usual.split(_BATCH_SIZE))
    familiarity = None
    if manifest.watched is not None:
        read = _frozen_features(frozen) if frozen else _computed_features(inputs, manifest, files)
        familiarity = Familiarity.of(read("train", training))
        measures |= familiarity.measures(read("test", usual))
        familiarity = familiarity.expecting(measures)
    return files_of(familiarity, profile_of(test.rows(usual), measures), Seen.in_sweep(inputs))


def _frozen_features(data: Data) -> Callable[[str, Tensor], Tensor]:
    return lambda split, rows: data.splits[split].read(rows).flatten(1)


def _computed_features(data: Data, manifest: Manifest, files: Mapping[str, bytes]) -> Callable[[str, Tensor], Tensor]:
    contents = _loaded(manifest, files)

    @torch.no_grad()
    def read(split: str, rows: Tensor) -> Tensor:
        assert contents.module.classifier is not None
        with contents.watching() as watched:
            for batch in rows.split(_BATCH_SIZE):
                contents.module.classifier(data.splits[split].read(batch), False)
        return watched.features(len(rows))

    return read


def _loaded(manifest: Manifest, files: Mapping[str, bytes]) -> Contents:
    with tempfile.TemporaryDirectory() as scratch:
        write_bundle(LocalStore(Path(scratch)), "", manifest, files, None)
        return load_contents(Path(scratch), "cpu", trust_plugins=True)


def _probabilities(predictions: Predictions) -> np.ndarray:
    """In double precision, as a bundle gives them."""
    return predictions.logits.double().softmax(1).numpy()
