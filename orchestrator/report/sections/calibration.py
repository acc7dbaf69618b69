"""The winner beside the baseline: reliability, each class, and each shift. Also what a site's labels would buy."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import torch

from orchestrator.report.drawing import BLUE, MIN_BIN, ORANGE, Section, draw_reliability, reliability_panel, short
from orchestrator.report.table import Cell, Figure, Table, metric_label
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate
from trainables.metrics.bins import BINS
from trainables.metrics.evaluation import Outcomes, Scorer
from trainables.metrics.names import FLOOR, shift_groups
from trainables.shipping.adaptation.known_site import UNLABELLED
from trainables.shipping.prediction.labels_needed import ENOUGH_TO_ADAPT

_SHOWN = 20


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    if winner := outcome.winner:
        pair = [winner, outcome.baseline] if outcome.baseline and outcome.baseline is not winner else [winner]
        yield _reliability(outcome, saved, pair)
        yield _each_class(outcome, saved, pair)
        if outcome.shifts:
            yield _each_shift(outcome, pair)
        if outcome.has_bundle and outcome.plan.site_gains:
            yield _with_labels(outcome)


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


def _reliability(outcome: Outcome, saved: SavedPredictions, pair: list[Candidate]) -> Section:
    section = Section("Reliability, before and after calibration")
    section.paragraphs = [
        "A calibrated model lies on the diagonal, and an overconfident one below it. Bars show each bin's share of the "
        f"predictions. Seeds and shifted splits are pooled, and a bin with under {MIN_BIN} predictions has no point."
    ]
    calibrated = (c.under("temperature") if c.calibrator == "none" else c for c in pair)
    for after in {candidate.name: candidate for candidate in calibrated}.values():
        for split in outcome.reported:
            with reliability_panel(section, f"{short(after.method, 44)} on {split}") as axes:
                for offset, stage, colour in ((0.3, after.under("none"), ORANGE), (0.7, after, BLUE)):
                    if not all(record.scores(stage.calibrator) for record in stage.records):
                        continue
                    scores = stage.scores[split]
                    name = "before" if stage.calibrator == "none" else f"after {stage.calibrator}"
                    name += " (chosen)" * (stage.name == pair[0].name)
                    label = f"{name}: ECE {scores['ece']:.1%}, floor {scores[FLOOR]:.1%}"
                    counts = draw_reliability(axes, pooled_outcomes(saved, stage, split), label, colour).count
                    places = (np.arange(BINS) + offset) / BINS
                    axes.bar(places, counts / counts.sum(), 0.4 / BINS, color=colour, alpha=0.3)
    return section


def _each_class(outcome: Outcome, saved: SavedPredictions, pair: list[Candidate]) -> Section:
    classes = outcome.data.classes
    errors = [np.mean(class_errors(saved, candidate), 0) for candidate in pair]
    worst = np.argsort(-errors[0], kind="stable")[:_SHOWN]
    which = f"The {_SHOWN} worst of {len(classes)} classes" if len(classes) > _SHOWN else "Every class"
    section = Section("Each class", [f"{which}, by the ECE of its own probability on test."])
    names = [classes[index] for index in worst]
    _bars(section, "Calibration by class", "class ECE (%)", names, pair, [values[worst].tolist() for values in errors])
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

    section = Section("Under shift", ["Each site or kind of corruption. Black ticks mark the floor of each ECE."])
    ece, floor, accuracy = ([[mean(c, s, m) for s in sites.values()] for c in pair] for m in ("ece", FLOOR, "accuracy"))
    _bars(section, "Calibration by site or corruption", "ECE (%)", list(sites), pair, ece, floor)
    _bars(section, "Accuracy by site or corruption", "accuracy (%)", list(sites), pair, accuracy)
    rows: list[list[Cell]] = [
        [site, _label(candidate), *(figure(candidate, splits, m) for m in ("accuracy", "ece", FLOOR, "nll"))]
        for site, splits in sites.items()
        for candidate in pair
    ]
    header = ["Site", "Model", "Accuracy (%)", "ECE (%)", "Its floor", "NLL"]
    section.tables.append(Table("sites", "By site or corruption, as means over seeds.", header, rows, 2))
    if len(levels := sorted(severities)) > 1:
        with section.panel("Calibration by severity", "severity (0 is clean)", "ECE (%)") as axes:
            for candidate in pair:
                axes.plot(
                    levels, [mean(candidate, severities[n], "ece") for n in levels], "o-", label=_label(candidate)
                )
            axes.plot(levels, [mean(pair[0], severities[n], FLOOR) for n in levels], ":", color="black", label="floor")
            axes.set(xticks=levels, ylim=(0, None))
            axes.legend()
    return section


def _bars(
    section: Section,
    title: str,
    axis: str,
    names: list[str],
    pair: list[Candidate],
    values: list[list[float]],
    ticks: list[list[float]] | None = None,
) -> None:
    with section.panel(title, axis, height=1.5 + 0.25 * len(names)) as axes:
        for index, candidate in enumerate(pair):
            rows = np.arange(len(names)) + 0.4 * index - 0.2 * (len(pair) - 1)
            axes.barh(rows, values[index], 0.38, label=_label(candidate))
            if ticks:
                axes.plot(ticks[index], rows, "|", color="black")
        axes.set_yticks(range(len(names)), [short(name) for name in names])
        axes.invert_yaxis()
        axes.figure.legend(loc="outside lower center")


def _label(candidate: Candidate) -> str:
    return (
        f"{short(candidate.method, 44)}, {'no calibrator' if candidate.calibrator == 'none' else candidate.calibrator}"
    )


def _with_labels(outcome: Outcome) -> Section:
    section = Section(f"What {ENOUGH_TO_ADAPT} labels from each site would buy")
    section.paragraphs = [
        f"The model in best/ was adapted to each site with {ENOUGH_TO_ADAPT} of its labels and up to {UNLABELLED} "
        "of its unlabelled inputs, and scored on its other rows. That had no part in choosing it.",
        "To do it, run peacock calibrate BUNDLE --unlabelled SITE --data LABELLED.",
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
