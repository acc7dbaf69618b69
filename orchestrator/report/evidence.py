"""The figures behind a sweep's verdict, and how sure they are, in sentences."""

from collections.abc import Iterator

from orchestrator.report.names import calibrator_name, capitalised, model_name, place, real_sites, site_name
from orchestrator.report.rare_class import rare_class_sentences
from orchestrator.report.table import metric_name, shown
from orchestrator.report.verdict import sureness
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from orchestrator.store.folder import BEST
from trainables.metrics.names import FLOOR
from trainables.support.wording import counted, listed

DEFINITIONS = (
    "NLL is the mean negative log of the probability given to the true class; it falls as a model gets more accurate "
    "and better calibrated. ECE is the mean gap between confidence and accuracy; its floor is what a perfectly "
    "calibrated model would score by chance."
)
QUOTED = ("accuracy", "nll", "ece")
_NAMED_SITES = 8


def evidence(outcome: Outcome) -> list[str]:
    """Paragraphs on what the winner gains and costs, and how sure that is."""
    winner = outcome.winner
    if winner is None:
        return []
    baseline = None if winner is outcome.baseline else outcome.baseline
    is_mean = len(winner.records) > 1
    about = [*_shipped(outcome, winner)]
    if baseline:
        about.append(
            f"{'Its method' if is_mean else 'It'} is held against the baseline: one cross-entropy network, with a "
            "temperature fitted on clean data. A difference is clear if its 95% interval excludes zero."
        )
    paragraphs = [[*rare_class_sentences(outcome)], about]
    mean = f", as the mean of {len(winner.records)} seeds" * is_mean
    for split in outcome.reported:
        scores = "; ".join(_score(outcome, winner, baseline, split, metric) for metric in _spoken_of(outcome))
        floor = winner.scores[split][FLOOR]
        paragraphs.append([f"{capitalised(place(outcome, split))}{mean}: {scores}, where the floor is {floor:.1%}."])
        if split == "shift" and not (is_mean and outcome.has_bundle):
            paragraphs[-1] += _sites(outcome, winner)
        if split == outcome.main_split:
            paragraphs[-1] += _fair_baseline(outcome)
    paragraphs += [[*_choice(outcome, winner), *_cost(outcome, winner)], [*_limits(outcome, winner)]]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def seeds_behind(outcome: Outcome, winner: Candidate) -> str:
    networks = winner if winner.is_network else outcome.baseline or winner
    return counted(len(networks.members or networks.records), "fresh seed" if outcome.final else "seed")


def _spoken_of(outcome: Outcome) -> list[str]:
    """Beside a rare class, accuracy says little."""
    return [metric for metric in QUOTED if not (metric == "accuracy" and outcome.plan.detection)]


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
        yield f"{capitalised(place(outcome, split))}, its own {'; '.join(scores)}, where the floor is {floor:.1%}."
        if split == "shift":
            yield from _sites(outcome, own)


def _score(outcome: Outcome, winner: Candidate, baseline: Candidate | None, split: str, metric: str) -> str:
    own = winner.scores[split][metric]
    text = f"{metric_name(metric)} is {shown(own, metric)}"
    if baseline is None:
        return text
    other = baseline.scores[split][metric]
    if shown(own, metric) == shown(other, metric):
        return f"{text} for both"
    return f"{text} against {shown(other, metric)}{sureness(outcome, split, metric)}"


def _sites(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    sites = sorted(real_sites(outcome), key=lambda split: -winner.scores[split]["nll"])
    if len(sites) > 1:
        first = _spoken_of(outcome)[0]
        worst, *others = (
            f"{site_name(split)} ({metric_name(first)} {shown(winner.scores[split][first], first)}, "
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
            f"ECE of {own['ece']:.1%} {place(outcome, split)}."
        )


def _cost(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    if not (count := len(winner.members)):
        return
    if outcome.data.encoded and not winner.is_finetuned:
        yield f"Its {count} members share one backbone, which takes most of its time."
    elif winner.is_network:
        yield f"It is {count} times as large and as slow as one network; --max-members 1 forbids ensembles."
    else:
        yield "--max-members limits how many models a blend may hold."


def _choice(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    ranking = outcome.deciding
    objective = outcome.plan.objective
    if (best := ranking.best) and best is not winner:
        ahead = f"On validation data, {_rival(best, winner)} scored better"
        if objection := ranking.objection(best):
            yield f"{ahead}, but cannot win: {objection}."
        else:
            yield f"{ahead}, but by no more than chance or a larger size would explain."
    lowest = min(ranking.candidates, key=lambda candidate: objective.costs(candidate.scores))
    harm = ranking.baseline and objective.objection(lowest.scores, ranking.baseline.scores)
    if harm and objective.clean_margin is not None and objective.share < 1:
        yield (
            f"Another, {_rival(lowest, winner)}, scored better, but has {harm}. If shifted data is all that "
            "matters, use --select-on val_shift."
        )
    if outcome.final:
        figures = "These figures" if winner.is_network else "The networks' figures"
        yield f"{figures} are from {seeds_behind(outcome, winner)}. Test and shift scores played no part in the choice."
    elif winner.is_network:
        yield "It was not confirmed on fresh seeds, so its validation score is flattered by luck."


def _rival(candidate: Candidate, winner: Candidate) -> str:
    model = "the same model" if candidate.method == winner.method else model_name(candidate)
    return f"{model} with {calibrator_name(candidate.calibrator)}"


def _limits(outcome: Outcome, winner: Candidate) -> Iterator[str]:
    if note := outcome.screening_note:
        yield f"{note} The leaders are no fair sample of the subsets, so they give no component effects."
    if winner.is_network and len(winner.members or winner.records) == 1:
        models = "networks" if all(candidate.is_network for candidate in outcome.contenders) else "models"
        yield (
            "With one seed, how much a result changes from one training to the next cannot be known. Intervals hold "
            f"for these very {models}, and are too narrow for their methods. Use --finalists, or --seeds 3."
        )
