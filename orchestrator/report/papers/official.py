"""A data set's own metric, and its subgroups."""

from collections.abc import Iterator
from statistics import fmean

from orchestrator.report.findings import Findings
from orchestrator.report.papers.lineup import Lineup, Method
from orchestrator.report.subgroups import official_name, official_score, subgroup_scores
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.store.records import Record


def official_label(found: Findings) -> str | None:
    name = official_name(found.data)
    return name and name[0].upper() + name[1:]


def official_figure(found: Findings, method: Method, split: str) -> Figure:
    def percent(record: Record) -> float | None:
        each = [official_score(found.saved, found.data, record, name) for name in found.saved.splits_of(split)]
        known = [score for score in each if score is not None]
        return 100 * fmean(known) if len(known) == len(each) else None

    return method.each(percent)


def subgroups(found: Findings, lineup: Lineup) -> Iterator[Table]:
    if not found.data.subgroups:
        return
    split = next((name for name in found.shifts if name in found.saved.subgroups), "test")
    by_method = [
        [subgroup_scores(found.saved, found.data, record, split) for record in method.finished().records]
        for method in lineup.methods
    ]
    sizes = dict(zip(found.data.subgroups, found.saved.subgroups[split].sum(0).tolist(), strict=True))
    present = [name for name, size in sizes.items() if size]
    rows: list[list[Cell]] = []
    for metric, label, worst in (("accuracy", "Accuracy", min), ("ece", "ECE", max)):
        lines = {"The worst": present} | {f"{name} ({sizes[name]:,})": [name] for name in present}
        for line, names in lines.items() if present else ():
            figures = (
                Figure([100 * worst(seed[name][metric] for name in names) for seed in seeds], 1, method.planned)
                for method, seeds in zip(lineup.methods, by_method, strict=True)
            )
            rows.append([label, line, *figures])
    caption = f"The {lineup.title} on each subgroup of {split}, with its size. No calibrator (%)."
    yield lineup.table("subgroups", caption, ["Metric", "Subgroup", *lineup.names], rows, 2)
