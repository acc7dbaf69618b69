"""What the winner's gain is due to: the baseline is given, one at a time, each thing that the winner has."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.results.ranking import Candidate, Ranking


@dataclass(frozen=True)
class Step:
    cause: str
    candidate: Candidate


def steps_to(winner: Candidate, ranking: Ranking) -> list[Step]:
    """The loss comes last, so it is credited only with what cross-entropy cannot get in the same way."""
    if ranking.baseline is None:
        return []
    plain = ranking.baseline.spec.training
    ((training, _),) = Counter(spec.training for spec in winner.spec.trainings).most_common(1)
    forms = {
        (c.spec.training, bool(c.members)): c
        for c in ranking.candidates
        if c.is_cross_entropy and c.calibrator == winner.calibrator and len({m.method for m in c.members}) < 2
    }
    added = [name for name in training.extras if name not in plain.extras]
    wanted = {
        "the calibrator": forms.get((plain, False)),
        "fine-tuning" if winner.is_finetuned else " and ".join(added) or "the training": forms.get((training, False)),
        "the ensemble": forms.get((training, bool(winner.members))),
        "mixing the members" if winner.is_cross_entropy else "the losses": winner,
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
