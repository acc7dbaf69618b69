"""Measures what a few labels from each real site would buy the winner's bundle. It comes after the choice."""

from collections.abc import Callable
from dataclasses import replace

import torch

from orchestrator.results.outcome import Outcome
from orchestrator.store.records import SiteGain
from trainables.calibrators.base import Predictions
from trainables.data.base import Data
from trainables.metrics.evaluation import score_logits
from trainables.shipping.adaptation.known_site import FEWEST_ROWS, SCORED, UNLABELLED, KnownSite, shuffled_groups
from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.contents import BATCH_SIZE, Contents
from trainables.shipping.evidence.seen import Seen
from trainables.shipping.prediction.labels_needed import ENOUGH_TO_ADAPT
from trainables.support.seeding import generator
from trainables.support.wording import counted

_DRAWS = 3
_MOST_SITES = 6


def with_site_gains(outcome: Outcome, bundle: Contents, inputs: Data, say: Callable[[str], None]) -> Outcome:
    """For the largest sites. A run that keeps its winner keeps the figures too."""
    sizes = inputs.info.sizes
    sites = [name for name in outcome.shifts if name in inputs.marks and sizes[name] >= FEWEST_ROWS]
    if outcome.plan.site_gains or inputs.info.pixels or not sites:
        return outcome
    largest = sorted(sites, key=sizes.__getitem__, reverse=True)[:_MOST_SITES]
    say(f"Trying what {ENOUGH_TO_ADAPT} labels would buy at {counted(len(largest), 'site')}.")
    gains = {name: own for name in sites if name in largest and (own := _gains(bundle, inputs, name))}
    return replace(outcome, plan=outcome.plan.model_copy(update={"site_gains": gains}))


def _gains(bundle: Contents, inputs: Data, name: str) -> tuple[SiteGain, ...]:
    """One for each draw of the labels."""
    split, groups = inputs.splits[name], inputs.sources(name)
    rows = shuffled_groups(groups, generator("site", name))
    is_seen = torch.isin(inputs.marks[name], (bundle.seen or Seen()).marks)
    rows = rows[~is_seen[rows]][: ENOUGH_TO_ADAPT + UNLABELLED + SCORED].sort().values
    if len(rows) < FEWEST_ROWS:
        return ()
    encoded = Encoded.by(bundle, map(split.read, rows.split(BATCH_SIZE)))
    site = KnownSite.of(bundle, encoded, split.labels[rows], groups[rows])
    draws = filter(None, (site.rehearse(generator("labels", draw)) for draw in range(_DRAWS)))
    return tuple(SiteGain(chosen=own.chosen, before=_scores(own.before), after=_scores(own.after)) for own in draws)


def _scores(rows: Predictions) -> dict[str, float]:
    scores = score_logits(rows.logits, rows.labels)
    return {metric: scores[metric] for metric in ("accuracy", "nll", "ece")}
