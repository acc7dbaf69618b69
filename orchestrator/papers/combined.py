"""One page and one set of tables over several sweeps."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from statistics import fmean

from scipy.stats import rankdata

from orchestrator.papers import bound, peacock, weighters
from orchestrator.papers.sections import NOTE, comparison_tables
from orchestrator.papers.side_by_side import SideBySide, compared
from orchestrator.report.drawing import Command, Section, short
from orchestrator.report.page import render, save_report, wrote_report
from orchestrator.report.summary import own_options
from orchestrator.report.table import Cell, Figure, Table, best_in_columns
from orchestrator.report.verdict import Verdict
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, settled
from orchestrator.store.files import Store
from orchestrator.store.folder import IDENTITY, REPORT, TABLES, SweepFolder
from trainables.contest.objective import BASELINE
from trainables.errors import InputError
from trainables.support.wording import counted, listed

_PLACES = {"test": "on test data", "shift": "under shift"}


@dataclass(frozen=True)
class _Measure:
    label: str
    metric: str
    factor: int = 1
    calibrator: str = "none"


_MEASURES = {
    "ece": _Measure("ECE (%)", "ece"),
    "ece-temperature": _Measure("ECE after a temperature (%)", "ece", calibrator="temperature"),
    "sce": _Measure("SCE x 1000", "sce", 10),
    "nll": _Measure("NLL", "nll"),
    "accuracy": _Measure("Accuracy (%)", "accuracy"),
}
_HEADLINES = ("ece", "ece-temperature", "nll")


@dataclass(frozen=True)
class Ranks:
    """Methods by data sets, with each method's mean rank."""

    columns: Mapping[str, Mapping[str, Figure]]
    """By data set, each method's figure."""
    higher_is_better: bool = False

    @property
    def means(self) -> dict[str, float]:
        """Best first. Only methods with all their seeds on every data set are ranked, so that ranks compare."""
        ranked = [name for name in self._methods if all(_is_whole(own.get(name)) for own in self.columns.values())]
        sign = -1 if self.higher_is_better else 1
        ranks = [rankdata([sign * fmean(own[name].values) for name in ranked]) for own in self.columns.values()]
        means = {name: fmean(own) for name, *own in zip(ranked, *ranks, strict=True)}
        return dict(sorted(means.items(), key=lambda item: item[1]))

    def table(self, name: str, caption: str) -> Table:
        means = self.means
        rows: list[list[Cell]] = [
            [
                method,
                *(own.get(method, "") for own in self.columns.values()),
                Figure([means[method]] if method in means else [], 2, direction=-1),
            ]
            for method in dict.fromkeys([*means, *self._methods])
        ]
        return Table(name, caption, ["Method", *self.columns, "Mean rank"], best_in_columns(rows))

    @property
    def _methods(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.columns.values() for name in own))


def _is_whole(figure: Figure | None) -> bool:
    return figure is not None and len(figure.values) >= max(1, figure.planned)


def check_destination(store: Store) -> None:
    if store.exists(IDENTITY):
        raise InputError(f"{store.url} is a sweep, whose own report would be lost. Choose another --out.")
    if store.exists(REPORT) and not wrote_report(store):
        raise InputError(f"{store.url}/{REPORT} is not Peacock's, and would be lost. Choose another --out.")


def write_combined_report(folders: Sequence[SweepFolder], store: Store) -> Verdict:
    check_destination(store)
    sweeps = {name: _read(folder) for name, folder in zip(_names(folders), folders, strict=True)}
    ranks = {
        (split, name): own for split in _PLACES for name in _MEASURES if (own := _ranks(sweeps, split, name)).columns
    }
    figures = Section("Calibration on each data set (Peacock's Figure 1)")
    for number, (name, sweep) in enumerate(sweeps.items(), 1):
        peacock.draw_calibration(figures, sweep, short(name, 44), f"calibration-{number}")
    data: list[str | Command] = [f"{name}: {own.outcome.data.summary.rstrip(',')}." for name, own in sweeps.items()]
    details = Section("Details", folded=[_paper_tables(sweeps), Section("The data", data)])
    sections = [figures, *_rank_sections(ranks), *_bound(sweeps), details]
    leaders = {
        f"Which methods lead {place}?": " ".join(
            filter(None, (_leader(name, ranks[split, name]) for name in _HEADLINES if (split, name) in ranks))
        )
        for split, place in _PLACES.items()
    }
    verdict = Verdict(
        f"{len({name for sweep in sweeps.values() for name in sweep.methods})} methods on "
        f"{counted(len(sweeps), 'sweep')}: {listed(list(sweeps))}.",
        f"Every table is also in {TABLES}/, beside this page. To typeset them all, run this in that folder:",
        "pdflatex all",
        {question: answer for question, answer in leaders.items() if answer},
        warnings=list(_caveats(sweeps)),
    )
    glance = Section("", ["Further right is better calibrated. Every sweep is drawn below."], figures.pictures[:1])
    save_report(store, render(listed(list(sweeps)), "Several sweeps", verdict, glance, sections), sections)
    return verdict


def _read(folder: SweepFolder) -> SideBySide:
    outcome, saved = Outcome.read(folder), SavedPredictions(folder)
    if not (sides := compared(outcome if outcome.plan.complete else settled(saved, outcome), saved)):
        raise InputError(f"No method has finished in {folder} yet. Wait for its sweep, or leave it out.")
    return sides[-1]


def _names(folders: Sequence[SweepFolder]) -> list[str]:
    """The fewest last parts of their paths that tell the folders apart."""
    paths = [PurePath(folder.store.url).parts for folder in folders]
    if len(set(paths)) < len(paths):
        raise InputError("A sweep is named twice. Give each folder once.")
    depth = next(n for n in range(1, max(map(len, paths)) + 1) if len({path[-n:] for path in paths}) == len(paths))
    return ["/".join(path[-depth:]) for path in paths]


def _ranks(sweeps: Mapping[str, SideBySide], split: str, name: str) -> Ranks:
    measure = _MEASURES[name]
    columns = {
        title: {
            method: sweep.figure(method, split, measure.metric, measure.calibrator, measure.factor)
            for method in sweep.methods
        }
        for title, sweep in sweeps.items()
        if split in sweep.outcome.reported
    }
    return Ranks(columns, higher_is_better=measure.metric == "accuracy")


def _leader(name: str, ranks: Ranks) -> str | None:
    means = ranks.means
    if len(means) < 2:
        return None
    best = min(means.values())
    leaders = [method for method, mean in means.items() if mean == best]
    baseline = f"; {BASELINE} has {means[BASELINE]:.1f}" if BASELINE in means and BASELINE not in leaders else ""
    return (
        f"By {_MEASURES[name].label.removesuffix(' (%)')}, the best mean rank of {len(means)} methods over "
        f"{counted(len(ranks.columns), 'sweep')} is {best:.1f}, by {listed(leaders)}{baseline}."
    )


def _rank_sections(ranks: Mapping[tuple[str, str], Ranks]) -> Iterator[Section]:
    for split, place in _PLACES.items():
        tables = [
            own.table(f"ranks-{split}-{name}", f"{_MEASURES[name].label} {place}.")
            for (where, name), own in ranks.items()
            if where == split
        ]
        text = (
            "Mean ± deviation over seeds, with no calibrator unless one is named. Only methods that finished on every "
            "data set are ranked. A rank ignores the size of a difference, which may be chance."
        )
        if tables:
            yield Section(f"Mean ranks {place}", [text], tables=tables)


def _bound(sweeps: Mapping[str, SideBySide]) -> Iterator[Section]:
    checks = {name: own for name, sweep in sweeps.items() if (own := bound.checks(sweep.outcome, sweep.saved))}
    if checks:
        verdicts = [f"{name}: {bound.verdict(own)}" for name, own in checks.items()]
        tables = _stacked([(name, bound.table(own)) for name, own in checks.items()])
        yield Section(bound.TITLE, [bound.EXPLANATION, *verdicts], tables=tables)


def _paper_tables(sweeps: Mapping[str, SideBySide]) -> Section:
    tables = []
    for name, sweep in sweeps.items():
        own = [*comparison_tables(sweep), *peacock.ablation(sweep.outcome, sweep.saved)]
        if weighed := weighters.studied(sweep.outcome, sweep.saved):
            own.append(weighters.table(weighed))
        tables += [(name, table) for table in own]
    return Section("The papers' tables", [NOTE], tables=_stacked(tables))


def _stacked(tables: Sequence[tuple[str, Table]]) -> list[Table]:
    """Those with the same caption and columns become one, whose first column names the sweep."""
    alike: dict[tuple[str, ...], list[tuple[str, Table]]] = {}
    for sweep, table in tables:
        alike.setdefault((table.name, table.caption, *table.header), []).append((sweep, table))
    order = list(dict.fromkeys(table.name for _, table in tables))
    seen: Counter[str] = Counter()
    stacked = []
    for group in sorted(alike.values(), key=lambda group: order.index(group[0][1].name)):
        first = group[0][1]
        seen[first.name] += 1
        stacked.append(
            replace(
                first,
                name=first.name if seen[first.name] == 1 else f"{first.name}-{seen[first.name]}",
                header=["Data", *first.header],
                rows=[[sweep, *row] for sweep, table in group for row in table.rows],
                labels=first.labels + 1,
                notes=[f"{sweep}: {note}" for sweep, table in group for note in table.notes],
            )
        )
    return stacked


def _caveats(sweeps: Mapping[str, SideBySide]) -> Iterator[str]:
    options: dict[str, set[str]] = {}
    for name, sweep in sweeps.items():
        yield from (f"{name}: {warning}" for warning in sweep.outcome.warnings)
        if not sweep.outcome.plan.complete:
            yield f"{name} is unfinished."
        if sweep.title == "leaders":
            yield f"{name} shows the leaders of its sweep stage, whose scores are flattered by having been chosen."
        if all(sweep.planned(method) == 1 for method in sweep.methods):
            yield f"{name} has one seed, so its figures have no deviation."
        for method, learner in sweep.learners.items():
            options.setdefault(method, set()).add(str(own_options(learner)))
    if mixed := [name for name, own in options.items() if len(own) > 1]:
        yield f"The options of {listed(mixed)} differ between the sweeps, though each has one row."
