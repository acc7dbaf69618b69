"""The answer in plain sentences, for the terminal and for the top of the report."""

from collections.abc import Iterator
from itertools import pairwise

from orchestrator.report.rare_class import rare_class_sentences
from orchestrator.report.table import metric_name
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import FAIR_CALIBRATOR, Candidate
from orchestrator.store.folder import BEST
from trainables.learners.network import EMA
from trainables.metrics.names import FLOOR, GENERATED_SPLITS, shift_groups
from trainables.support.wording import counted, listed

DEFINITIONS = (
    "NLL is the mean negative log of the probability given to the true class; it falls as a model gets more accurate "
    "and better calibrated. ECE is the mean gap between confidence and accuracy; its floor is what a perfectly "
    "calibrated model would score by chance."
)
QUOTED = ("accuracy", "nll", "ece")
_CALIBRATORS = {
    "none": "no calibrator",
    "temperature": "a temperature",
    FAIR_CALIBRATOR: "a temperature fitted on clean and shifted data",
    "input-temperature": "a temperature for each input",
    "adats": "AdaTS",
}
_NAMED_SITES = 8


def advice(outcome: Outcome) -> str:
    winner = outcome.winner
    if winner is None:
        return "No method has finished all its seeds yet, so there is no verdict."
    calibrator = calibrator_name(winner.calibrator)
    if winner is outcome.baseline:
        text = f"keep cross-entropy with {calibrator}: on validation data, nothing else can be expected to do better."
    else:
        text = f"ship {_model(winner)}, with {calibrator}."
    return text[0].upper() + text[1:] if outcome.plan.complete else f"So far, {text}"


def evidence(outcome: Outcome) -> list[str]:
    """What the winner gains and costs, and how sure that is."""
    winner = outcome.winner
    if winner is None:
        return []
    baseline = None if winner is outcome.baseline else outcome.baseline
    is_mean = len(winner.records) > 1
    lines = [*rare_class_sentences(outcome), *_shipped(outcome, winner)]
    if baseline:
        lines.append(
            f"{'Its method' if is_mean else 'It'} is held against the baseline: one cross-entropy network, with a "
            "temperature fitted on clean data. A difference is clear if its 95% interval excludes zero."
        )
    mean = f", as the mean of {len(winner.records)} seeds" * is_mean
    for split in outcome.reported:
        scores = [_score(outcome, winner, baseline, split, metric) for metric in _spoken_of(outcome)]
        floor = winner.scores[split][FLOOR]
        lines.append(f"{_place(outcome, split)}{mean}: {'; '.join(scores)}, where the floor is {floor:.1%}.")
        if split == "shift" and not (is_mean and outcome.has_bundle):
            lines += _sites(outcome, winner)
    return [*lines, *_fair_baseline(outcome), *_credit(outcome), *_cost(outcome, winner), *_choice(outcome, winner)]


def seeds_behind(outcome: Outcome, winner: Candidate) -> str:
    networks = winner if winner.is_network else outcome.baseline or winner
    return counted(len(networks.members or networks.records), "fresh seed" if outcome.final else "seed")


def calibrator_name(calibrator: str) -> str:
    return _CALIBRATORS.get(calibrator, f"the calibrator {calibrator}")


def _spoken_of(outcome: Outcome) -> list[str]:
    """Beside a rare class, accuracy says little."""
    return [metric for metric in QUOTED if not (metric == "accuracy" and outcome.plan.detection)]


def _place(outcome: Outcome, split: str) -> str:
    if split == "test":
        return "On test data"
    sites = _real_sites(outcome) if split == "shift" else []
    if not sites:
        return "Under generated corruptions"
    return f"On {sites[0].removeprefix('shift/')}" if len(sites) == 1 else f"Over the {len(sites)} shifted sets"


def _shipped(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    if not outcome.has_bundle:
        return
    if len(winner.records) == 1:
        yield f"The winner's scores below are those of the model in {BEST}/ itself."
        return
    own = outcome.shipped_alone
    yield f"The model in {BEST}/ is seed {own.spec.seed}, the best of {len(winner.records)} on validation data."
    for split in outcome.reported:
        scores = (_score(outcome, own, None, split, metric) for metric in _spoken_of(outcome))
        floor = own.scores[split][FLOOR]
        yield f"{_place(outcome, split)}, its own {'; '.join(scores)}, where the floor is {floor:.1%}."
        if split == "shift":
            yield from _sites(outcome, own)


def _model(candidate: Candidate) -> str:
    count = len(candidate.members)
    if candidate.is_network:
        return f"{f'an ensemble of {count} networks' if count else 'one network'} trained with {_training(candidate)}"
    if not count:
        return f"the learner {candidate.method}"
    return f"a blend of {count} models ({listed([_member(member) for member in candidate.members], count)})"


def _member(member: Candidate) -> str:
    return f"a network trained with {_training(member)}" if member.is_network else member.method


def _training(candidate: Candidate) -> str:
    spec = candidate.spec
    if len(methods := dict.fromkeys(member.method for member in candidate.members)) > 1:
        return f"a mix of methods ({listed(list(methods))})"
    parts = [spec.learner.recipe.label() if spec.learner.recipe.losses else "cross-entropy"]
    parts += ["weight averaging" if name == EMA else name for name in spec.extras]
    parts += ["the settings that the search found"] * ("search-" in candidate.method)
    return " and ".join([*parts, *["fine-tuning"] * candidate.is_finetuned])


def shown(value: float, metric: str) -> str:
    return f"{value:.3f}" if metric == "nll" else f"{value:.1%}"


def _score(outcome: Outcome, winner: Candidate, baseline: Candidate | None, split: str, metric: str) -> str:
    own = winner.scores[split][metric]
    text = f"{metric_name(metric)} is {shown(own, metric)}"
    if baseline is None:
        return text
    other = baseline.scores[split][metric]
    if shown(own, metric) == shown(other, metric):
        return f"{text} for both"
    text += f" against {shown(other, metric)}"
    margin = outcome.plan.margins.get(split, {}).get(metric)
    if margin is None:
        return f"{text} (too few groups to tell)" if split in outcome.plan.margins else text
    if abs(own - other) <= margin:
        return f"{text} (could be chance)"
    return f"{text} (clearly {'better' if (own > other) == (metric == 'accuracy') else 'worse'})"


def _real_sites(outcome: Outcome) -> list[str]:
    splits = shift_groups(outcome.data.sizes).get("shift", [])
    return [] if set(splits) == set(GENERATED_SPLITS) else splits


def _sites(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    sites = sorted(_real_sites(outcome), key=lambda split: -winner.scores[split]["nll"])
    if len(sites) > 1:
        first = _spoken_of(outcome)[0]
        worst, *others = (
            f"{split.removeprefix('shift/')} ({metric_name(first)} {shown(winner.scores[split][first], first)}, "
            f"ECE {winner.scores[split]['ece']:.1%})"
            for split in sites
        )
        yield f"The worst by NLL is {worst}" + (f", and then {listed(others)}." if len(sites) <= _NAMED_SITES else ".")


def _fair_baseline(outcome: Outcome) -> Iterator[str]:
    fair = outcome.deciding.fair_baseline
    if fair and fair is not outcome.winner:
        split = outcome.main_split
        own = fair.scores[split]
        yield (
            f"With a temperature that has also seen shifted data, the baseline has an NLL of {own['nll']:.3f} and an "
            f"ECE of {own['ece']:.1%} {_lower(_place(outcome, split))}."
        )


def _credit(outcome: Outcome) -> Iterator[str]:
    if len(outcome.steps) > 2:
        for split in outcome.reported[:2]:
            changes = [
                f"{after.cause} {after.candidate.scores[split]['nll'] - before.candidate.scores[split]['nll']:+z.3f}"
                for before, after in pairwise(outcome.steps)
            ]
            yield f"The change in NLL {_lower(_place(outcome, split))}, by cause: {', '.join(changes)}."


def _cost(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    if outcome.has_bundle and (serving := outcome.plan.serving):
        yield (
            f"The bundle takes {serving.megabytes:,.1f} MB, and {serving.milliseconds:,g} ms for one input on this "
            "machine's processor."
        )
    if not (count := len(winner.members)):
        return
    if outcome.data.encoded and not winner.is_finetuned:
        yield f"Its {count} members share one backbone, which takes most of that time."
    elif winner.is_network:
        yield f"It is {count} times as large and as slow as one network; --max-members 1 forbids ensembles."
    else:
        yield "--max-members limits how many models a blend may hold."


def _choice(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    ranking = outcome.deciding
    objective = outcome.plan.objective
    if (best := ranking.best) and best is not winner:
        ahead = f"On {objective.where}, {' with '.join(best.name)} scores better"
        if objection := ranking.objection(best):
            yield f"{ahead}, but cannot win: {objection}."
        else:
            yield f"{ahead}, but by no more than chance or a larger size would explain."
    lowest = min(ranking.candidates, key=lambda candidate: objective.costs(candidate.scores))
    harm = ranking.baseline and objective.objection(lowest.scores, ranking.baseline.scores)
    if harm and objective.clean_margin is not None and objective.share < 1:
        yield (
            f"{lowest.method} with {lowest.calibrator} scores better, but has {harm}. If shifted data is all that "
            "matters, use --select-on val_shift."
        )
    if outcome.final:
        figures = "These figures" if winner.is_network else "The networks' figures"
        yield f"{figures} are from {seeds_behind(outcome, winner)}. Test and shift scores played no part in the choice."
    elif winner.is_network:
        yield f"It was not confirmed on fresh seeds, so its {objective} is flattered by luck."


def _lower(text: str) -> str:
    return text[0].lower() + text[1:]
