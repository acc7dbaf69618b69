"""What a few labels would buy at a site, tried on one whose labels are all known."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.contest.cross_validation import Evidence
from trainables.shipping.adaptation.adapting import adapted, calibrated
from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.contents import Contents
from trainables.shipping.prediction.labels_needed import CERTIFYING_SHARE, ENOUGH_TO_ADAPT

UNLABELLED = 500
SCORED = 1000
"""At most."""
FITTING = round((1 - CERTIFYING_SHARE) * ENOUGH_TO_ADAPT)
"""``calibrate`` keeps the other labels for the guarantees."""
FEWEST_ROWS = 3 * ENOUGH_TO_ADAPT


@dataclass(frozen=True)
class Rehearsal:
    chosen: str
    labelled: Predictions
    """By the model as it is."""
    before: Predictions
    after: Predictions
    """Both of the rows that had no part in adapting, even without their labels."""


@dataclass(frozen=True)
class KnownSite:
    bundle: Contents
    rows: Encoded
    predictions: Predictions

    @classmethod
    def of(cls, bundle: Contents, rows: Encoded, labels: Tensor, groups: Tensor | None) -> Self:
        return cls(bundle, rows, replace(_predicted(bundle, rows), labels=labels, groups=groups))

    def subset(self, chosen: Tensor) -> Self:
        return type(self)(self.bundle, self.rows.rows(chosen), self.predictions.rows(chosen))

    def rehearse(self, random: torch.Generator) -> Rehearsal | None:
        """With one draw of the labels. ``None`` if too few rows are of other groups than those."""
        groups = self.predictions.sources
        order = shuffled_groups(groups, random)
        labelled = order[:ENOUGH_TO_ADAPT]
        rest = order[~torch.isin(groups[order], groups[labelled])]
        if len(labelled) + len(rest) < FEWEST_ROWS:
            return None
        count = min(UNLABELLED, len(rest) // 2)
        fitting, unlabelled, scored = labelled[:FITTING], rest[:count], rest[count:][:SCORED]
        evidence = Evidence(self.bundle.manifest.classes, self.predictions.rows(fitting), None)
        model = adapted(self.bundle, evidence, self.rows.rows(fitting), self.rows.rows(unlabelled))
        after = before = self.predictions.rows(scored)
        if model.is_changed:
            after = replace(before, logits=_predicted(model.contents, model.moved(self.rows.rows(scored))).logits)
        return Rehearsal(model.chosen.name, self.predictions.rows(labelled), before, after)


def shuffled_groups(groups: Tensor, random: torch.Generator) -> Tensor:
    """Row numbers, a group at a time. Both the groups and each one's rows are in a random order."""
    distinct, group_of_row = groups.unique(return_inverse=True)
    rows = torch.randperm(len(groups), generator=random)
    return rows[torch.randperm(len(distinct), generator=random)[group_of_row[rows]].argsort(stable=True)]


def _predicted(bundle: Contents, rows: Encoded) -> Predictions:
    return replace(calibrated(bundle, rows.predicted(bundle, bundle.calibrator.needs_features)), features=None)
