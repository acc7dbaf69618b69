"""What each thing that the winner has gained: its learner, calibrator, augmentation, ensemble and losses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section, short
from orchestrator.report.names import capitalised, joined, model_name, part_name, place
from orchestrator.report.sections.choice import interval_cells
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate
from trainables.contest.bootstrap import Interval
from trainables.learners.trial import Blend

_GAIN, _LOSS, _CHANCE = "clear gain", "clear loss", "could be chance"
_LOOKS = {_GAIN: (BLUE, BLUE), _LOSS: (ORANGE, ORANGE), _CHANCE: ("white", BLUE)}


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    winner, steps = outcome.winner, outcome.steps
    if winner is None or len(steps) < 2:
        return
    changes = {
        split: [saved.between(after.candidate, before.candidate, split) for before, after in pairwise(steps)]
        for split in outcome.reported
    }
    causes = [" ".join(map(part_name, step.cause.split())) for step in steps]
    opening = [
        "The baseline is a plain network with temperature scaling. Each step adds one thing that the winner has, and "
        "is scored by its log loss (NLL), which falls as a model gets more accurate and better calibrated.",
        *(f"The learner is {model_name(step.candidate)}." for step in steps if step.cause == "the learner"),
    ]
    if not any(trial.learner.recipe.losses for trial in winner.spec.trials):
        opening.append("The winner uses none of Peacock's losses.")
    section = Section("What each thing gained", [" ".join(opening)], tables=list(_blend(winner)))
    for split in outcome.reported[:2]:
        levels = [step.candidate.scores[split]["nll"] for step in steps]
        own = [change["nll"] for change in changes[split]]
        where = place(outcome, split)
        whole = f"{capitalised(where)}, NLL goes from {levels[0]:.3f} to {levels[-1]:.3f}."
        section.paragraphs.append(" ".join([whole, *_sentences(causes[1:], own)]))
        _draw(section, f"NLL {short(where, 32)}", causes, levels, own)

    text = (
        "Gains do not simply add, so the order matters. Any of Peacock's losses come last, so they are credited only "
        "with what cross-entropy cannot get in the same way."
    )
    if winner.calibrator == "none":
        text += " Only after that is the baseline's temperature left out."
    rows: list[list[Cell]] = [
        [split, step.cause, *step.candidate.name, *interval_cells(change)]
        for split in outcome.reported
        for step, change in zip(steps[1:], changes[split], strict=True)
    ]
    header = ["Split", "Cause", "Method", "Calibrator", "Accuracy (%)", "ECE (%)", "NLL"]
    caption = "The change from the step before, with its paired 95% interval. * marks one that excludes zero."
    section.fold("What is the gain due to? Each step's intervals", text).tables.append(
        Table("credit", caption, header, rows, 4)
    )
    yield section


def _sentences(causes: Sequence[str], changes: Sequence[Interval]) -> Iterator[str]:
    kinds = defaultdict(list)
    for cause, change in zip(causes, changes, strict=True):
        kinds[_kind(change)].append(f"{cause} ({change.estimate:+z.3f})")
    yield from (f"There is a {kind} from {joined(kinds[kind])}." for kind in (_GAIN, _LOSS) if kinds[kind])
    if kinds[_CHANCE]:
        yield f"The change from {joined(kinds[_CHANCE])} could be chance."


def _kind(change: Interval) -> str:
    return _CHANCE if change.holds_zero else _GAIN if change.estimate < 0 else _LOSS


def _draw(section: Section, title: str, causes: list[str], levels: list[float], changes: list[Interval]) -> None:
    with section.panel(title, "NLL (lower is better)", height=1.3 + 0.3 * len(causes)) as axes:
        axes.barh(0, levels[0], 0.6, color=GREY)
        for row, change in enumerate(changes, 1):
            face, edge = _LOOKS[_kind(change)]
            axes.barh(row, levels[row], 0.6, color=face, edgecolor=edge, label=_kind(change))
        for row, level in enumerate(levels):
            axes.text(level + 0.02 * max(levels), row, f"{level:.3f}", va="center", size=8)
        axes.set_yticks(range(len(causes)), [causes[0], *(short(f"+ {cause}", 28) for cause in causes[1:])])
        axes.set(xlim=(0, 1.22 * max(levels) or 1), ylim=(len(causes) - 0.4, -0.6), xticks=[])


def _blend(winner: Candidate) -> Iterator[Table]:
    if isinstance(spec := winner.spec, Blend):
        rows: list[list[Cell]] = [
            [own.method, model_name(own), f"{weight:.3g}", f"{own.size / 1e6:,.2f}", Figure.of(own, "test", "nll")]
            for own, weight in zip(winner.members, spec.weights, strict=True)
        ]
        caption = "The blend adds up its members' log-probabilities with these weights."
        yield Table("blend", caption, ["Member", "Is", "Weight", "Size (MB)", "Test NLL alone"], rows, 2)
