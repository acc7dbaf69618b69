"""For tests of what is shipped, and not of how it is chosen."""

from orchestrator.results.outcome import Outcome
from orchestrator.store.folder import PLAN, SweepFolder


def record_winner(folder, pick):
    """Names another winner in a finished sweep's plan. The same command then trains nothing, and ships that one.

    `pick` gets the candidates, best first.
    """
    outcome = Outcome.read(SweepFolder.existing(str(folder)))
    outcome.folder.save(PLAN, outcome.plan.model_copy(update={"winner": pick(outcome.deciding.candidates).name}))


def an_ensemble(candidates):
    """A fine-tuned one, if there is any."""
    return max(candidates, key=lambda candidate: (len(candidate.members), candidate.is_finetuned))


def with_calibrator(name):
    return lambda candidates: next(candidate for candidate in candidates if candidate.calibrator == name)
