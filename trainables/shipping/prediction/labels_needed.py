"""How many labels a new site needs for a guarantee, said before anyone has paid for them."""

import math
from collections.abc import Iterator

from trainables.shipping.contents import Contents
from trainables.shipping.evidence.guarantees import accepted_needed, positives_needed
from trainables.shipping.manifest import positive_of
from trainables.shipping.prediction.asked import Asked

CERTIFYING_SHARE = 0.3
"""Of a site's labels. The others fit the model to it."""
ENOUGH_TO_ADAPT = 50
_USUAL_COVERAGE = 0.9
_USUAL_ERROR = 0.05
_USUAL = Asked(_USUAL_ERROR, _USUAL_COVERAGE)
_MARGIN = 1.28
"""In standard deviations, so that nine samples in ten hold enough examples of a class."""


def labels_needed(contents: Contents, asked: Asked = _USUAL) -> str:
    """For inputs that are labelled at random."""
    return " ".join(
        [f"About {ENOUGH_TO_ADAPT} labels, of inputs drawn at random, adapt the model.", *_needs(contents, asked)]
    )


def what_they_certify(contents: Contents) -> Iterator[str]:
    """Of a bundle whose guarantees a site's labels have just renewed."""
    guarantees = contents.guarantees
    if guarantees is None:
        return
    yield f"The guarantees are renewed on {guarantees.basis} from the site."
    has_sets = guarantees.cutoffs(_USUAL_COVERAGE, 1)[0] > 0
    has_threshold = guarantees.threshold(_USUAL_ERROR) is not None
    yield from _needs(contents, Asked(None if has_threshold else _USUAL_ERROR, None if has_sets else _USUAL_COVERAGE))


def labels_for(examples: int, share: float = 1) -> int:
    """So that those which certify hold that many ``examples`` of a class that has this ``share`` of the inputs."""
    spread = _MARGIN * math.sqrt(1 - share)
    expected = ((spread + math.sqrt(spread**2 + 4 * examples)) / 2) ** 2
    return _rounded_up(expected / share / CERTIFYING_SHARE)


def _needs(contents: Contents, asked: Asked) -> Iterator[str]:
    coverage, max_error, min_recall = asked.coverage, asked.max_error, asked.min_recall
    classes, shares = contents.manifest.classes, contents.manifest.priors
    if coverage is not None:
        fewest = math.ceil(coverage / (1 - coverage) - 1e-9)
        if asked.by_class and shares:
            rarest = shares.index(min(shares))
            yield (
                f"Sets for {100 * coverage:g}% of each class take about {labels_for(fewest, shares[rarest]):,}, if "
                f"'{classes[rarest]}' is as rare as before."
            )
        else:
            yield f"Sets for {100 * coverage:g}% take at least {labels_for(fewest):,}, and more make them smaller."
    if max_error is not None:
        least = accepted_needed(max_error)
        opening = f"An error of {100 * max_error:g}% takes at least {labels_for(least):,}"
        if contents.guarantees is None:
            yield f"{opening}, and more unless the model is nearly always right."
        elif (needed := contents.guarantees.examples_needed(max_error)) is None:
            yield f"{opening}, and no number may do: even its surest held-out predictions are wrong more often."
        else:
            likely = labels_for(max(least, round(needed)))
            yield f"{opening}: about {likely:,} if the model does as well as on its held-out examples, and more if not."
    if min_recall is not None and shares:
        own = positive_of(contents.manifest, asked.positive)
        yield (
            f"A recall of {100 * min_recall:g}% takes about {labels_for(positives_needed(min_recall), shares[own]):,}, "
            f"if '{classes[own]}' stays {shares[own]:.1%} of the inputs."
        )


def _rounded_up(count: float) -> int:
    """To two digits."""
    step = 10 ** max(0, int(math.log10(count)) - 1)
    return step * math.ceil(count / step - 1e-9)
