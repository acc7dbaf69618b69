"""The MDCA paper's tables, and its plots of reliability and of confidence on wrong predictions."""

from collections.abc import Iterator

from orchestrator.report.drawing import GREY, Section, short
from orchestrator.report.findings import Findings
from orchestrator.report.papers.lineup import Lineup, Method
from orchestrator.report.papers.official import official_figure, official_label
from orchestrator.report.reliability import class_errors, pooled_outcomes, reliability
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.ranking import Candidate
from orchestrator.store.retention import MOST_WHOLE_SHIFTS
from trainables.contest.objective import BASELINE
from trainables.metrics.names import FLOOR

_MAX_CLASSES = 100
_DRAWN = 5
_MIN_BIN = 10


def tables(found: Findings, lineup: Lineup) -> Iterator[Table]:
    sites = found.shifts if 1 < len(found.shifts) <= MOST_WHOLE_SHIFTS else []
    splits = [*found.reported, *sites]
    columns = ["SCE", "ECE", "floor", "TE", "NLL", *filter(None, [official_label(found)])]
    header = ["Method", *(f"{split} {name}" for split in splits for name in columns)]
    rows: list[list[Cell]] = [
        [method.name, *(cell for split in splits for cell in _cells(found, method, split))] for method in lineup.methods
    ]
    caption = f"The {lineup.title} with no calibrator: SCE x 1000, NLL in nats, and the rest in %. MDCA's tables."
    yield lineup.table("mdca", caption, header, rows)

    rows = [[m.name, *(_sce(m, "test", calibrator) for calibrator in lineup.calibrators)] for m in lineup.methods]
    caption = f"SCE x 1000 of the {lineup.title} on test, after each calibrator, as in MDCA."
    yield lineup.table("post-hoc", caption, ["Method", *lineup.calibrators], rows)

    if len(found.data.classes) <= _MAX_CLASSES:
        rows = [[method.name, *_class_cells(found, method)] for method in lineup.methods]
        caption = f"Each class's ECE on test for the {lineup.title}, with no calibrator (%), as in MDCA."
        yield lineup.table("classes", caption, ["Method", *found.data.classes], rows)


def draw(section: Section, found: Findings, lineup: Lineup) -> None:
    drawn = _most_telling(lineup)
    title = "Confidence on wrong predictions, on test (as in MDCA)"
    with section.panel(title, "confidence", "wrong predictions, of 1,000 in all", name="wrong-confidence") as axes:
        for candidate in drawn:
            confidence, correct, _ = pooled_outcomes(found.saved, candidate, "test")
            wrong = confidence[correct == 0]
            label = short(candidate.method, 30) + (f": mean {wrong.mean():.2f}" if len(wrong) else "")
            counts = 1000 * wrong.histc(10, 0, 1) / len(confidence)
            axes.stairs(counts, [edge / 10 for edge in range(11)], linewidth=1.5, label=label)
        axes.set(xlim=(0, 1))
        axes.figure.legend(loc="outside lower center", ncols=2 if max(map(len, lineup.names)) < 20 else 1)
    with section.panel("Reliability as trained, on test", "confidence", "accuracy", name="reliability") as axes:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
        for candidate in drawn:
            bins = reliability(found.saved, candidate, "test")
            shown = bins.count >= _MIN_BIN
            axes.plot(bins.confidence[shown], bins.accuracy[shown], ".-", label=short(candidate.method, 30))
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(loc="upper left")


def _most_telling(lineup: Lineup) -> list[Candidate]:
    """Cross-entropy, the methods with MDCA, and then those with the most components."""
    finished = [candidate for method in lineup.methods if (candidate := method.finished()).records]
    return sorted(finished, key=lambda c: (c.method != BASELINE, "mdca" not in c.active, -len(c.active)))[:_DRAWN]


def _sce(method: Method, split: str, calibrator: str = "none") -> Figure:
    return method.figure(lambda scores: 1000 * scores[split]["sce"], calibrator)


def _cells(found: Findings, method: Method, split: str) -> list[Figure]:
    return [
        _sce(method, split),
        method.percent(split, "ece"),
        method.percent(split, FLOOR),
        method.figure(lambda scores: 100 * (1 - scores[split]["accuracy"])),
        method.figure(lambda scores: scores[split]["nll"], digits=3),
        *([official_figure(found, method, split)] if official_label(found) else []),
    ]


def _class_cells(found: Findings, method: Method) -> list[Figure]:
    by_seed = (100 * class_errors(found.saved, method.finished(), "test")).tolist()
    return [Figure([row[index] for row in by_seed], 2, method.planned) for index in range(len(found.data.classes))]
