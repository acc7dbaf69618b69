"""What the winner's gain is due to: the baseline is given, one at a time, each thing that the winner has."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.results.ranking import BASELINE_CALIBRATOR, Candidate, Ranking
from trainables.criterion.recipe import NO_LOSSES
from trainables.learners.base import Learner
from trainables.learners.network import NetworkLearner


@dataclass(frozen=True)
class Step:
    cause: str
    candidate: Candidate


def steps_to(winner: Candidate, ranking: Ranking) -> list[Step]:
    """The loss comes last, so it is credited only with what cross-entropy cannot get in the same way.

    Where the winner needs no calibrator, the steps keep the baseline's until the end, since cross-entropy may need it.
    """
    if ranking.baseline is None:
        return []
    plain = ranking.baseline.learner
    twins = (_with_cross_entropy(trial.learner, plain) for trial in winner.spec.trials)
    ((twin, _),) = Counter(twins).most_common(1)
    calibrator = BASELINE_CALIBRATOR if winner.calibrator == "none" else winner.calibrator
    forms = {
        (c.learner, bool(c.members)): c
        for c in ranking.candidates
        if c.is_cross_entropy and c.calibrator == calibrator and len({m.method for m in c.members}) < 2
    }
    added = [name for name in twin.extras if name not in plain.extras]
    own_cause = (
        "mixing the members" if winner.is_cross_entropy else "the losses" if winner.is_network else "the learner"
    )
    wanted = {
        "the calibrator": forms.get((plain, False)),
        "fine-tuning" if winner.is_finetuned else " and ".join(added) or "the training": forms.get((twin, False)),
        "the ensemble": forms.get((twin, bool(winner.members))),
        own_cause: next((c for c in ranking.candidates if c.name == (winner.method, calibrator)), winner),
        "leaving out the calibrator": winner,
    }
    steps = [Step("the baseline", ranking.baseline)]
    skipped = []
    for cause, candidate in wanted.items():
        if candidate is None:  # it failed, or there was no time for it
            skipped.append(cause)
        elif candidate.name != steps[-1].candidate.name:
            steps.append(Step(" with ".join([*skipped, cause]), candidate))
            skipped = []
    return steps


def _with_cross_entropy(learner: Learner, otherwise: Learner) -> Learner:
    return learner.changed(recipe=NO_LOSSES) if isinstance(learner, NetworkLearner) else otherwise
