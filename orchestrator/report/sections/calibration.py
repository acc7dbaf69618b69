"""The winner beside the baseline: reliability, each class, and each shift."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section, short
from orchestrator.report.findings import Findings
from orchestrator.report.reliability import class_errors, reliability
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.ranking import Candidate
from trainables.metrics.names import FLOOR, shift_groups

_SHOWN = 20
_MIN_BIN = 10


def sections(found: Findings) -> Iterator[Section]:
    return filter(None, (_reliability_diagrams(found), _each_class(found), _each_shift(found)))


def _reliability_diagrams(found: Findings) -> Section | None:
    section = Section("Reliability, before and after calibration")
    section.paragraphs = [
        "A calibrated model lies on the diagonal, and an overconfident one below it. Bars show each bin's share of the "
        f"predictions. Seeds and shifted splits are pooled, and a bin with under {_MIN_BIN} predictions has no point."
    ]
    drawn = set()
    for candidate in _pair(found):
        after = candidate.under("temperature") if candidate.calibrator == "none" else candidate
        if after.name in drawn:
            continue
        drawn.add(after.name)
        for split in found.reported:
            with section.panel(f"{short(candidate.method, 44)} on {split}", "confidence", "accuracy") as axes:
                axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
                for offset, stage, colour in ((0.3, candidate.under("none"), ORANGE), (0.7, after, BLUE)):
                    if not all(record.scores(stage.calibrator) for record in stage.records):
                        continue
                    bins = reliability(found.saved, stage, split)
                    scores = stage.scores[split]
                    shown = bins.count >= _MIN_BIN
                    size = len(bins.count)
                    name = "before" if stage.calibrator == "none" else f"after {stage.calibrator}"
                    if stage.name == candidate.name and candidate is found.outcome.winner:
                        name += " (chosen)"
                    label = f"{name}: ECE {scores['ece']:.1%}, floor {scores[FLOOR]:.1%}"
                    axes.bar(
                        (np.arange(size) + offset) / size,
                        bins.count / bins.count.sum(),
                        0.4 / size,
                        color=colour,
                        alpha=0.3,
                    )
                    axes.plot(
                        bins.confidence[shown], bins.accuracy[shown], "o-", color=colour, markersize=3, label=label
                    )
                axes.set(xlim=(0, 1), ylim=(0, 1.02))
                axes.legend(loc="upper left")
    return section if section.pictures else None


def _each_class(found: Findings) -> Section | None:
    if not (pair := _pair(found)):
        return None
    errors = [100 * class_errors(found.saved, candidate, "test").mean(0) for candidate in pair]
    worst = errors[0].argsort(descending=True)[:_SHOWN].tolist()
    which = f"The {_SHOWN} worst of {len(errors[0])} classes" if len(errors[0]) > _SHOWN else "Every class"
    section = Section("Each class", [f"{which}, by the ECE of its own probability on test."])
    names = [found.data.classes[index] for index in worst]
    _bars(section, "Calibration by class", "class ECE (%)", names, pair, [values[worst].tolist() for values in errors])
    return section


def _each_shift(found: Findings) -> Section | None:
    if not found.shifts or not (pair := _pair(found)):
        return None
    sites: dict[str, list[str]] = {"test (no shift)": ["test"]}
    severities: dict[int, list[str]] = {0: ["test"]}
    generated = shift_groups(found.shifts).get("generated", [])
    for split in found.shifts:
        _, site, *severity = split.split("/")
        site += " (generated)" if split in generated else ""
        sites.setdefault(site, []).append(split)
        if severity and severity[0].isdecimal():
            severities.setdefault(int(severity[0]), []).append(split)

    def mean(candidate: Candidate, splits: list[str], metric: str) -> float:
        return 100 * fmean(candidate.scores[split][metric] for split in splits)

    section = Section("Under shift", ["Each site or kind of corruption. Black ticks mark the floor of each ECE."])
    ece, floor, accuracy = ([[mean(c, s, m) for s in sites.values()] for c in pair] for m in ("ece", FLOOR, "accuracy"))
    _bars(section, "Calibration by site or corruption", "ECE (%)", list(sites), pair, ece, floor)
    _bars(section, "Accuracy by site or corruption", "accuracy (%)", list(sites), pair, accuracy)
    rows: list[list[Cell]] = [
        [
            site,
            _label(candidate),
            *(Figure([mean(candidate, splits, m)]) for m in ("accuracy", "ece", FLOOR)),
            Figure([mean(candidate, splits, "nll") / 100], 3),
        ]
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


def _pair(found: Findings) -> list[Candidate]:
    winner = found.outcome.winner
    baseline = found.outcome.baseline
    return [candidate for candidate in (winner, None if baseline is winner else baseline) if candidate]


def _label(candidate: Candidate) -> str:
    return (
        f"{short(candidate.method, 44)}, {'no calibrator' if candidate.calibrator == 'none' else candidate.calibrator}"
    )
