"""Whether the score that chose the winner predicted the reported one."""

from collections.abc import Iterator

from scipy.stats import spearmanr

from orchestrator.report.drawing import BLUE, GREEN, GREY, ORANGE, Section, metric_name, unit
from orchestrator.report.findings import Findings
from orchestrator.report.table import Cell, Figure, Table
from trainables.contest.objective import lower_front
from trainables.metrics.names import FLOOR


def sections(found: Findings) -> Iterator[Section]:
    ranking = found.outcome.rankings["sweep"]
    objective = found.objective
    split = found.main
    candidates = ranking.candidates
    metric = objective.metrics[0]
    scores = [unit(metric)[0] * objective.values(c.scores)[0] for c in candidates]
    clean, reported = ([100 * c.scores[name]["ece"] for c in candidates] for name in ("test", split))
    if min(len(set(scores)), len(set(reported))) < 3:
        return
    correlation = spearmanr(scores, reported).statistic
    section = Section("Did the selection score predict the result?")
    section.paragraphs = [
        f"Over the sweep stage's {len(candidates)} candidates, the rank correlation of {metric_name(metric)} on "
        f"{objective.where} with ECE on {split} is {correlation:.2f}."
    ]
    if objective.guards_accuracy:
        section.paragraphs[0] += " Hollow points could not win."
    names = [candidate.name for candidate in candidates]
    winner = found.outcome.winner
    marked = {"winner": (winner, BLUE), "cross-entropy with temperature": (ranking.baseline, ORANGE)}
    faces = [GREY if ranking.is_eligible(candidate) else "none" for candidate in candidates]
    front = lower_front(list(zip(clean, reported, strict=True)))
    panels = [("Selection score against result", f"{unit(metric)[1]} on {objective.where}", scores)]
    if split == "shift":
        panels.append(("Clean against shifted calibration", "ECE (%) on test", clean))
    for title, label, across in panels:
        with section.panel(title, label, f"ECE (%) on {split}") as axes:
            axes.scatter(across, reported, 10, facecolors=faces, edgecolors=GREY, linewidths=0.7)
            if across is clean:
                axes.step(
                    [clean[i] for i in front],
                    [reported[i] for i in front],
                    ".-",
                    where="post",
                    color=GREEN,
                    label="front",
                )
            for name, (candidate, colour) in marked.items():
                if candidate and candidate.name in names:
                    index = names.index(candidate.name)
                    axes.plot(across[index], reported[index], "D", color=colour, markeredgecolor="white", label=name)
            axes.legend(*axes.get_legend_handles_labels())
    if split == "shift":
        rows: list[list[Cell]] = [
            [*c.name, *(Figure.of(c, name, m) for name in found.reported for m in ("ece", FLOOR, "accuracy"))]
            for c in (candidates[index] for index in front)
        ]
        header = [
            "Method",
            "Calibrator",
            *(f"{name} {m}" for name in found.reported for m in ("ECE", "floor", "accuracy")),
        ]
        caption = "The front (%): none is better calibrated on both. It uses test data, so do not choose from it."
        section.tables.append(Table("front", caption, header, rows, 2))
    yield section
