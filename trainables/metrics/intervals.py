"""One model's scores on some rows, with 95% intervals."""

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from trainables.metrics.binary import SCORES, Binary, Measure
from trainables.metrics.bounds import Estimate
from trainables.metrics.evaluation import Outcomes, score_logits


def scores_with_intervals(
    logits: Tensor, labels: Tensor, groups: Tensor, positive: int | None
) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """With a ``positive`` class, also the scores for detecting it. Its recall and precision are as the likeliest class.

    What the rows are too few to give is left out.
    """
    scores = score_logits(logits, labels, groups)
    confidence, correct, nll = (own.numpy() for own in Outcomes.of(logits, labels))
    members = groups.numpy()
    measures = {
        "accuracy": Measure.counted(Estimate.mean_of_rows(correct, members)),
        # One more example could be worse than any so far, and at least as bad as a guess.
        "nll": Measure.within(Estimate.mean_of_rows(nll, members), 0, max(2 * nll.max(), np.log(logits.shape[1]))),
        "ece": Binary(logit(confidence), correct, members).positive_ece(),
    }
    if positive is not None:
        detection = Binary.of(against_the_rest(logits, positive), (labels == positive).long(), 1, groups)
        measures |= {name: getattr(detection, name)() for name in SCORES}
        for name, rows in (("recall", labels == positive), ("precision", logits.argmax(1) == positive)):
            if rows.any():
                measures[name] = Measure.counted(Estimate.mean_of_rows(correct[rows.numpy()], members[rows.numpy()]))
    scores = {name: float(measure.value) for name, measure in measures.items()} | scores
    scores = {name: value for name, value in scores.items() if np.isfinite(value)}
    bounded = {name: own for name, own in measures.items() if name in scores and np.isfinite([own.low, own.high]).all()}
    intervals = {
        name: (min(float(own.low), scores[name]), max(float(own.high), scores[name])) for name, own in bounded.items()
    }
    return scores, intervals


def against_the_rest(logits: Tensor, positive: int) -> Tensor:
    """N x 2: the logit of all the other classes together, and that of this one."""
    others = logits.index_fill(1, torch.tensor(positive), -torch.inf)
    return torch.stack([others.logsumexp(1), logits[:, positive]], 1)
