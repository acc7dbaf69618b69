"""The winner beside the baseline: reliability, each class, and each shift. Also what a site's labels would buy."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import torch

from orchestrator.report.drawing import Section, short
from orchestrator.report.names import calibrator_name, counted_sites, real_sites, site_name
from orchestrator.report.reliability import MOST_PLACES, Curve, reliability
from orchestrator.report.sections.using import positive_of_two
from orchestrator.report.table import Cell, Figure, Table, metric_label
from orchestrator.report.verdict import worst_first
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate
from trainables.metrics.evaluation import Outcomes, Scorer
from trainables.metrics.names import FLOOR, shift_groups
from trainables.shipping.adaptation.known_site import UNLABELLED
from trainables.shipping.prediction.labels_needed import ENOUGH_TO_ADAPT

_SHOWN = 20
_OPEN_SITES = 9
_PAIR = ("the winner", "the baseline")


def glance(outcome: Outcome, saved: SavedPredictions) -> Section | None:
    """The model that ships, beside a network as it comes from training."""
    if outcome.winner is None:
        return None
    shipped, plain = outcome.shipped_alone, (outcome.baseline or outcome.winner).under("none")
    before = "before: a plain network, not calibrated" if outcome.baseline else "before its calibrator"
    stages = {before: plain, "after: the model to ship": shipped}
    if plain.name == shipped.name:
        stages = {"the model to ship": shipped}
    sites = worst_first({split: shipped.scores[split] for split in real_sites(outcome)}, len(outcome.data.classes))
    generated = outcome.reported[2:] if sites else outcome.reported[1:]
    section = _reliability(outcome, saved, stages, ["test", *sites, *generated][:MOST_PLACES])
    if len(sites) >= MOST_PLACES:
        section.paragraphs.append(f"These are the {MOST_PLACES - 1} worst of {counted_sites(outcome)}.")
    return section


def sections(outcome: Outcome) -> Iterator[Section]:
    if outcome.winner and outcome.shifts:
        yield _each_shift(outcome, _pair(outcome, outcome.winner))
    if outcome.has_bundle and outcome.plan.site_gains:
        yield _with_labels(outcome)


def details(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    if (winner := outcome.winner) is None:
        return
    if winner.calibrator != "none" and outcome.baseline and winner.method != outcome.baseline.method:
        stages = {"before": winner.under("none"), f"after {short(calibrator_name(winner.calibrator), 50)}": winner}
        section = _reliability(outcome, saved, stages, outcome.reported)
        section.title = "The winner before and after its calibrator"
        yield section
    yield _each_class(outcome, saved, _pair(outcome, winner))


def _pair(outcome: Outcome, winner: Candidate) -> list[Candidate]:
    return [winner, outcome.baseline] if outcome.baseline and outcome.baseline is not winner else [winner]


def pooled_outcomes(saved: SavedPredictions, candidate: Candidate, split: str) -> Outcomes:
    """Of all its seeds, and for ``shift`` of all the shifted splits."""
    each = [
        saved.outcomes(record, candidate.calibrator, name)
        for record in candidate.records
        for name in saved.splits_of(split)
    ]
    return Outcomes(*map(torch.cat, zip(*each, strict=True)))


def class_errors(saved: SavedPredictions, candidate: Candidate) -> list[list[float]]:
    """For each seed, the ECE on ``test`` of each class's own probability, in %."""
    logits = (saved.logits(record, candidate.calibrator, "test") for record in candidate.records)
    return [(100 * Scorer.of(own, saved.labels["test"]).class_errors()[0]).tolist() for own in logits]


def _reliability(outcome: Outcome, saved: SavedPredictions, stages: dict[str, Candidate], splits: list[str]) -> Section:
    positive = positive_of_two(outcome)
    titles = {"test": "at home (test data)", "generated": "generated corruptions"}
    titles["shift"] = "shifted data" if real_sites(outcome) else titles["generated"]

    def curve(candidate: Candidate, split: str) -> Curve:
        labels = torch.cat([saved.labels[name] for name in saved.splits_of(split)] * len(candidate.records))
        return Curve.of(pooled_outcomes(saved, candidate, split), labels, positive, candidate.scores[split])

    places = {titles.get(split, site_name(split)): [curve(own, split) for own in stages.values()] for split in splits}
    return reliability(places, list(stages), None if positive is None else outcome.data.classes[positive])


def _each_class(outcome: Outcome, saved: SavedPredictions, pair: list[Candidate]) -> Section:
    classes = outcome.data.classes
    errors = [np.mean(class_errors(saved, candidate), 0) for candidate in pair]
    worst = np.argsort(-errors[0], kind="stable")[:_SHOWN]
    which = f"The {_SHOWN} worst of {len(classes)} classes" if len(classes) > _SHOWN else "Every class"
    section = Section("Each class", [f"{which}, by the ECE of its own probability on test."])
    names = [classes[index] for index in worst]
    _bars(section, "Calibration by class", "class ECE (%)", names, [values[worst].tolist() for values in errors])
    return section


def _each_shift(outcome: Outcome, pair: list[Candidate]) -> Section:
    sites: dict[str, list[str]] = {"test (no shift)": ["test"]}
    severities: dict[int, list[str]] = {0: ["test"]}
    generated = shift_groups(outcome.shifts).get("generated", [])
    for split in outcome.shifts:
        _, site, *severity = split.split("/")
        site += " (generated)" if split in generated else ""
        sites.setdefault(site, []).append(split)
        if severity and severity[0].isdecimal():
            severities.setdefault(int(severity[0]), []).append(split)

    def figure(candidate: Candidate, splits: list[str], metric: str) -> Figure:
        return Figure.scaled(metric, fmean(candidate.scores[split][metric] for split in splits))

    def mean(candidate: Candidate, splits: list[str], metric: str) -> float:
        return figure(candidate, splits, metric).values[0]

    text = "Each site or kind of corruption, as means over seeds. Black ticks mark the ECE that chance alone gives."
    section = Section("Under shift", [text])
    more = section.fold("Every site's scores")
    drawn = section if len(sites) <= _OPEN_SITES else more
    ece, floor, accuracy = ([[mean(c, s, m) for s in sites.values()] for c in pair] for m in ("ece", FLOOR, "accuracy"))
    _bars(drawn, "Calibration by site or corruption", "ECE (%)", list(sites), ece, floor)
    _bars(drawn, "Accuracy by site or corruption", "accuracy (%)", list(sites), accuracy)
    rows: list[list[Cell]] = [
        [site, _label(candidate), *(figure(candidate, splits, m) for m in ("accuracy", "ece", FLOOR, "nll"))]
        for site, splits in sites.items()
        for candidate in pair
    ]
    header = ["Site", "Model", "Accuracy (%)", "ECE (%)", "Its floor", "NLL"]
    more.tables.append(Table("sites", "By site or corruption, as means over seeds.", header, rows, 2))
    if len(levels := sorted(severities)) > 1:
        with section.panel("Calibration by severity", "severity (0 is clean)", "ECE (%)") as axes:
            for candidate, label, style in zip(pair, _PAIR, ("o-", "s--"), strict=False):
                axes.plot(levels, [mean(candidate, severities[n], "ece") for n in levels], style, label=label)
            axes.plot(levels, [mean(pair[0], severities[n], FLOOR) for n in levels], ":", color="black", label="floor")
            axes.set(xticks=levels, ylim=(0, None))
    return section


def _bars(
    section: Section,
    title: str,
    axis: str,
    names: list[str],
    values: list[list[float]],
    ticks: list[list[float]] | None = None,
) -> None:
    with section.panel(title, axis, height=1.5 + 0.25 * len(names)) as axes:
        for index, own in enumerate(values):
            rows = np.arange(len(names)) + 0.4 * index - 0.2 * (len(values) - 1)
            axes.barh(rows, own, 0.38, label=_PAIR[index])
            if ticks:
                axes.plot(ticks[index], rows, "|", color="black")
        axes.set_yticks(range(len(names)), [short(name) for name in names])
        axes.set_ylim(len(names) - 0.4, -0.6)


def _label(candidate: Candidate) -> str:
    return (
        f"{short(candidate.method, 44)}, {'no calibrator' if candidate.calibrator == 'none' else candidate.calibrator}"
    )


def _with_labels(outcome: Outcome) -> Section:
    section = Section(f"What {ENOUGH_TO_ADAPT} labels from each site would buy")
    section.paragraphs = [
        f"The model in best/ was adapted to each site with {ENOUGH_TO_ADAPT} of its labels and up to {UNLABELLED} "
        "of its unlabelled inputs, and scored on its other rows. That had no part in choosing it.",
    ]
    metrics = ("accuracy", "nll", "ece")
    rows: list[list[Cell]] = []
    for split, draws in outcome.plan.site_gains.items():
        chosen = ", ".join(name for name, _ in Counter(draw.chosen for draw in draws).most_common())
        stages = {"as it is": [own.before for own in draws], f"adapted ({chosen})": [own.after for own in draws]}
        for stage, scores in stages.items():
            figures = (Figure.scaled(metric, *(own[metric] for own in scores)) for metric in metrics)
            rows.append([split.removeprefix("shift/"), stage, *figures])
    header = ["Site", "Model", *map(metric_label, metrics)]
    section.tables.append(Table("adapted", "Means and deviations over draws of the labels.", header, rows, 2))
    return section
