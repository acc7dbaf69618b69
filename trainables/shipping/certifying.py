"""The step between the contest and the writer: what a bundle promises, and what it keeps of its data to do so."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.data.base import Data
from trainables.data.splitting import sample
from trainables.metrics.groups import crowding_of
from trainables.shipping.contents import BATCH_SIZE, Contents
from trainables.shipping.evidence.drift import TRAITS, Measures, Profile, joined, of_probabilities
from trainables.shipping.evidence.familiarity import Familiarity
from trainables.shipping.evidence.guarantees import Guarantees
from trainables.shipping.evidence.seen import Seen, certifying_test_rows
from trainables.support.seeding import generator

_SAMPLE = 1000
_CHEAP_SAMPLE = 5000
_COMPARED_ROWS = 32


def certify(contents: Contents, val: Predictions, certifying: Predictions | None) -> Contents:
    """All these predictions are calibrated. ``val`` gives the class frequencies that the model expects, and
    ``certifying`` sets the guarantees."""
    priors = val.logits.softmax(1).mean(0, dtype=torch.float64).clamp(min=1e-12)
    worth = len(val.labels) / crowding_of(val.sources.numpy())
    contents = contents.stating(priors=tuple(priors.tolist()), priors_from=worth, guaranteed_for="predictions")
    return replace(contents, guarantees=guarantees_from(certifying) if certifying else None)


def finding_usual(contents: Contents, rows: Predictions, of_inputs: Measures) -> Contents:
    """Later batches are compared with these calibrated rows, and with the measures of their inputs and features."""
    measures = of_inputs | of_probabilities(_probabilities(rows))
    return replace(
        contents,
        profile=Profile.of(measures, rows.labels.numpy(), rows.logits.shape[1], rows.sources.numpy()),
        familiarity=contents.familiarity and contents.familiarity.expecting(of_inputs),
    )


def guarantees_from(certifying: Predictions) -> Guarantees:
    return Guarantees.of(_probabilities(certifying), certifying.labels.numpy(), certifying.sources.numpy())


@torch.no_grad()
def certify_on_test(
    contents: Contents, inputs: Data, val: Predictions, test: Predictions, frozen: Data | None
) -> Contents:
    """For a sweep's winner. ``frozen`` holds the watched features already, if they are a frozen backbone's."""
    if inputs.info.pixels:
        return certify(contents, val, None)
    if contents.manifest.views and not _repeats(contents, inputs, test):
        batches = torch.arange(len(test.labels)).split(BATCH_SIZE)
        test = replace(test, logits=torch.cat([contents.module(inputs.splits["test"].read(b)) for b in batches]).log())
        frozen = None
    may_certify = certifying_test_rows(inputs)
    certifying = test.rows(may_certify) if may_certify.any() else None
    contents = certify(contents, val, certifying)
    if contents.profile:
        return contents

    is_cheap = frozen is not None or inputs.info.kind == "features"
    rows = may_certify.nonzero()[:, 0] if certifying else torch.arange(len(test.labels))
    rows = rows[sample(len(rows), _CHEAP_SAMPLE if is_cheap else _SAMPLE, generator("familiar"))]
    assert contents.traits is not None
    measures = joined({TRAITS: contents.traits(inputs.splits["test"].read(own))} for own in rows.split(BATCH_SIZE))
    familiarity = None
    if contents.members.watched_layer() is not None:
        training = sample(len(inputs.splits["train"]), _SAMPLE, generator("familiar"))
        familiarity = Familiarity.of(_features(contents, inputs, frozen, "train", training))
        measures |= familiarity.measures(_features(contents, inputs, frozen, "test", rows))
    contents = replace(contents, familiarity=familiarity, seen=Seen.in_sweep(inputs))
    return finding_usual(contents, test.rows(rows), measures)


def _repeats(contents: Contents, inputs: Data, test: Predictions) -> bool:
    """Whether the bundle gives the scored predictions. It does not if the features came from other arithmetic."""
    rows = sample(len(test.labels), _COMPARED_ROWS, generator("compared"))
    probabilities = contents.module(inputs.splits["test"].read(rows))
    return bool((probabilities - test.logits[rows].softmax(1)).abs().max() < 1e-4)


def _features(contents: Contents, inputs: Data, frozen: Data | None, split: str, rows: Tensor) -> Tensor:
    if frozen:
        return frozen.splits[split].read(rows).flatten(1)
    with contents.watching() as watched:
        for batch in rows.split(BATCH_SIZE):
            contents.members(inputs.splits[split].read(batch))
    return watched.features(len(rows))


def _probabilities(predictions: Predictions) -> np.ndarray:
    """In double precision, as a bundle gives them."""
    return predictions.logits.double().softmax(1).numpy()
