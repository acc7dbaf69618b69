"""The tables and the verdict that a sweep, or ``peacock status``, prints."""

from collections.abc import Mapping, Sequence
from shlex import quote
from statistics import fmean, median

from orchestrator.folder.records import Plan, Record
from orchestrator.folder.sweep_folder import BEST, REPORT, RESULTS, SweepFolder
from orchestrator.selection import LEADERS, Candidate, Ranking, Verdict
from orchestrator.terminal.table import format_table
from search_spaces.objective import Objective
from trainables.scores import FLOOR

_LISTED_FAILURES = 10


def format_outcome(folder: SweepFolder, plan: Plan, records: Mapping[str, Record], verdict: Verdict) -> str:
    objective, sweep, final = plan.objective, verdict.rankings["sweep"], verdict.rankings.get("final")
    blocks = [note] if (note := screening_note(plan, records)) else []
    if sweep.candidates:
        rows = (
            _ablation(sweep)
            if plan.study == "ablation"
            else _leaders(sweep, plan.study in ("components", "search"), verdict)
        )
        title = f"Sweep: {len(sweep.candidates)} candidates on {_seeds(sweep)}, ranked by {objective}"
        blocks.append(f"{title}\n{_table(rows, sweep, objective)}")
    if plan.study == "weighters" and sweep.candidates:
        blocks.append(_weighters(folder, sweep))
    if verdict.front:
        front = [(candidate.method, candidate) for candidate in verdict.front]
        blocks.append(f"Pareto front of {' and '.join(objective.metrics)}\n{_table(front, sweep, objective)}")
    if final and final.candidates:
        table = _table(_leaders(final, False, verdict), final, objective)
        blocks.append(f"Final: trained again on {_seeds(final, 'fresh ')}; quote these\n{table}")
    if failures := failure_lines(plan, records):
        blocks.append("\n".join([f"{len(failures)} failed:", *failures[:_LISTED_FAILURES]]))
    if verdict.winner:
        blocks.append(_conclusion(verdict.winner, verdict.deciding.best, objective))
    name = quote(str(folder))
    steps = [f"Report:        {folder}/{REPORT}" if plan.complete else f"Report:        peacock report {name}"]
    steps += [f"Every score:   {folder}/{RESULTS}", f"Compare runs:  peacock ui {name}"]
    if plan.complete and folder.store.exists(BEST):
        steps.append(f"Use the model: peacock predict {quote(f'{folder}/{BEST}')} INPUT")
    blocks.append("\n".join(steps))
    return "\n\n".join(blocks)


def screening_note(plan: Plan, records: Mapping[str, Record]) -> str | None:
    stage = plan.stages.get("screen")
    spec = next((records[key].spec for key in stage.trial_keys() if key in records), None) if stage else None
    if stage is None or spec is None:
        return None
    return (
        f"Screening: {len(stage.trials)} ways of training share the first {spec.branch} of {spec.training.epochs} "
        "epochs. Only their leaders and the baseline are trained in full, and only those are shown."
    )


def failure_lines(plan: Plan, records: Mapping[str, Record]) -> list[str]:
    lines = []
    for stage in plan.stages.values():
        for record in (records[key] for key in stage.trial_keys() if key in records):
            name = f"  {record.method} (seed {record.spec.seed}, trial {record.key})"
            if record.status == "failed":
                lines.append(f"{name}: {record.failures[-1].message}")
            broken = (c for c in record.calibrations.values() if c.error and c.part.name in stage.calibrators)
            lines += [f"{name}, calibrator {calibration.part.name}: {calibration.error}" for calibration in broken]
    return lines


def _leaders(ranking: Ranking, only_best: bool, verdict: Verdict) -> list[tuple[str, Candidate]]:
    return [(c.method, c) for c in ranking.leaders(LEADERS if only_best else None, verdict.winner)]


def _ablation(ranking: Ranking) -> list[tuple[str, Candidate]]:
    """The full set and each leave-one-out, under AdaTS if that is one of the components."""
    calibrator = "adats" if any(candidate.calibrator == "adats" for candidate in ranking.candidates) else "none"
    everything = {name for c in ranking.candidates for name in c.components.split("+")} - {"none"}
    rows = []
    for candidate in ranking.candidates:
        missing = everything - set(candidate.components.split("+"))
        if candidate is ranking.baseline:
            rows.append((candidate.method, candidate))
        elif len(missing) <= 1 and candidate.calibrator == ("none" if missing == {"adats"} else calibrator):
            rows.append((f"without {missing.pop()}" if missing else "all", candidate))
    return rows


def _table(rows: Sequence[tuple[str, Candidate]], ranking: Ranking, objective: Objective) -> str:
    reported = [split for split in ("test", "shift") if split in rows[0][1].scores]
    header = ["method", "calibrator", *objective.metrics]
    header += [f"{split} {metric}" for split in reported for metric in ("acc", "ECE")]
    lines = []
    for name, candidate in rows:
        line = [name + " *" * (not ranking.is_eligible(candidate)), candidate.calibrator]
        line += [f"{value:.4f}" for value in objective.values(candidate.scores)]
        for split in reported:
            before, after = candidate.under("none").scores[split], candidate.scores[split]
            line += [f"{after['accuracy']:.1%}", f"{100 * before['ece']:.1f} >{after['ece']:>6.1%}"]
        lines.append(line)
    table = format_table(header, lines, left=2)
    if not all(ranking.is_eligible(candidate) for _, candidate in rows):
        table += f"\n* cannot win: over {100 * objective.accuracy_margin:g} points less accurate than the baseline"
    return table


def _weighters(folder: SweepFolder, ranking: Ranking) -> str:
    rows = []
    for candidate in ranking.methods():
        histories = [history for record in candidate.records if (history := folder.history(record.key))]
        if histories:
            names = [name for name in histories[0][-1] if name.startswith("weight/")]
            weights = (f"{name.removeprefix('weight/')} {fmean(h[-1][name] for h in histories):.2f}" for name in names)
            weighter = candidate.records[0].spec.recipe.weighter
            seconds = median(row["seconds"] for history in histories for row in history)
            rows.append([weighter.name if weighter else candidate.method, ", ".join(weights), f"{seconds:.2f}"])
    return format_table(["weighter", "mean weights in the last epoch", "seconds an epoch"], rows, left=2)


def _conclusion(winner: Candidate, best: Candidate | None, objective: Objective) -> str:
    calibrator = "no calibrator" if winner.calibrator == "none" else winner.calibrator
    lines = ["ECE is shown before > after the calibrator. Test and shift scores play no part in the choice."]
    floors = (f"{winner.scores[split][FLOOR]:.1%} on {split}" for split in ("test", "shift") if split in winner.scores)
    lines.append(f"By chance alone, a perfectly calibrated model would have an ECE of about {' and '.join(floors)}.")
    lines.append(
        f"Winner: {winner.method} with {calibrator}" + (": keep cross-entropy." if winner.is_cross_entropy else ".")
    )
    if winner.method.startswith("search-"):
        lines.append(f"Its components are {winner.components}; the report and summary.json have their options.")
    if best and best is not winner:
        lines.append(
            f"It is the simplest of those tied with the best score, that of {best.method} with {best.calibrator}."
        )
    if all(record.scores("adats") for record in winner.records):
        before, after = (winner.under(name).scores["val"]["nll"] for name in ("none", "adats"))
        effect = "helps" if after < before else "does not help"
        lines.append(f"AdaTS {effect} it: NLL on val is {after:.4f}, and {before:.4f} with no calibrator.")
    if winner.records[0].stage != "final":
        lines.append(f"Not confirmed on fresh seeds, so its {objective} is flattered by luck.")
    return "\n".join(lines)


def _seeds(ranking: Ranking, adjective: str = "") -> str:
    count = len(ranking.candidates[0].records)
    return f"{count} {adjective}seed{'s' * (count > 1)}"
