"""The bundles that get a new calibrator: for another model's scores, and for a new site."""

import math
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from trainables.calibrators.fitting import feature_width
from trainables.contest.cross_validation import Entry
from trainables.learners.scores import Scores
from trainables.shipping.calibration.labelled_scores import LabelledScores
from trainables.shipping.calibration.new_site import NewSite
from trainables.shipping.certifying import certify, finding_usual
from trainables.shipping.contents import Contents
from trainables.shipping.manifest import Manifest, Member
from trainables.shipping.model import Members

MADE_BY = "peacock calibrate"


def for_scores(chosen: Entry, given: LabelledScores, source: Path | None, warning: str | None) -> Contents:
    """A calibrator, behind one member that stands for the user's model. All its held-out rows are usual."""
    scores = Scores(**dict(given.form))
    manifest = Manifest(classes=chosen.evidence.classes, members=(Member(model=scores.model),), calibrator=chosen.part)
    contents = Contents(manifest, Members(manifest, {}, Path()), chosen.calibrator)
    return finding_usual(_recalibrated(contents, chosen, source, warning), chosen.scored(), {})


def for_site(earlier: Contents, chosen: Entry, site: NewSite, source: Path | None, warning: str | None) -> Contents:
    """The same members with the chosen calibrator. From now on, the site's rows are what it finds usual."""
    contents = _recalibrated(replace(earlier, seen=site.seen), chosen, source, warning)
    return finding_usual(contents, chosen.applied(site.usual), site.measures)


def origin_of(earlier: Manifest, source: Path | None, **facts: JsonValue) -> dict[str, JsonValue]:
    """What an earlier step has assumed still holds, since its changes to the members stay."""
    kept = {name: value for name, value in earlier.origin.items() if name in ("method", "assumed")}
    return {"made_by": MADE_BY, "from": source.resolve().name if source else "arrays", **kept, **facts}


def origin_after(earlier: Manifest, chosen: Entry, source: Path | None, warning: str | None) -> dict[str, JsonValue]:
    """With the scores of a contest's winner."""
    scores: JsonValue = {"held out": {name: value for name, value in chosen.scores.items() if math.isfinite(value)}}
    return origin_of(earlier, source, fitted_on=len(chosen.evidence.val.labels), scores=scores, warning=warning)


def _recalibrated(contents: Contents, chosen: Entry, source: Path | None, warning: str | None) -> Contents:
    evidence = chosen.evidence
    contents = replace(contents, calibrator=chosen.calibrator).stating(
        calibrator=chosen.part,
        features=feature_width(chosen.part, evidence.val),
        adjustment=chosen.adjustment,
        positive=evidence.positive_class,
        origin=origin_after(contents.manifest, chosen, source, warning),
    )
    return certify(contents, chosen.applied(evidence.val), evidence.test and chosen.applied(evidence.test))
