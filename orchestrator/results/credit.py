"""What the winner's gain is due to: the baseline is given, one at a time, each thing that the winner has."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.results.ranking import BASELINE_CALIBRATOR, PLAIN_BLEND, Candidate, Ranking
from trainables.contest.objective import BASELINE
from trainables.criterion.recipe import NO_LOSSES
from trainables.learners.base import Learner
from trainables.learners.network import NetworkLearner

Causes = dict[str, Candidate | None]
"""In order, each with the candidate that has it and all before it."""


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
    calibrator = BASELINE_CALIBRATOR if winner.calibrator == "none" else winner.calibrator
    forms = {candidate.method: candidate for candidate in ranking.candidates if candidate.calibrator == calibrator}
    causes = _of_network if winner.is_network else _of_rivals
    wanted = {
        "the calibrator": forms.get(BASELINE),
        **causes(forms.get(winner.method, winner), ranking.baseline.learner, forms),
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


def _of_network(winner: Candidate, plain: Learner, forms: Mapping[str, Candidate]) -> Causes:
    twins = (_with_cross_entropy(trial.learner) for trial in winner.spec.trials)
    ((twin, _),) = Counter(twins).most_common(1)
    by_form = {
        (form.learner, bool(form.members)): form
        for form in forms.values()
        if form.is_cross_entropy and len({member.method for member in form.members}) < 2
    }
    added = [name for name in twin.extras if name not in plain.extras]
    return {
        "fine-tuning" if winner.is_finetuned else " and ".join(added) or "the training": by_form.get((twin, False)),
        "the ensemble": by_form.get((twin, bool(winner.members))),
        "mixing the members" if winner.is_cross_entropy else "the losses": winner,
    }


def _of_rivals(winner: Candidate, _: Learner, forms: Mapping[str, Candidate]) -> Causes:
    """``forms`` are ranked, so a blend is credited only with what the best learner cannot get alone."""
    if not winner.members:
        return {"the learner": winner}
    alone = next((form for form in forms.values() if form.method == BASELINE or _is_rival(form)), None)
    if not any(trial.learner.recipe.losses for trial in winner.spec.trials):
        return {"the learner": alone, "blending": winner}
    return {"the learner": alone, "blending": forms.get(PLAIN_BLEND), "the losses": winner}


def _is_rival(candidate: Candidate) -> bool:
    return not (candidate.is_network or candidate.members)


def _with_cross_entropy(learner: Learner) -> Learner:
    assert isinstance(learner, NetworkLearner)
    return learner.changed(recipe=NO_LOSSES)
