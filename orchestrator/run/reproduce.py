"""Before a paper's sweeps start: whether their data can be read, and what they would cost."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.executors.placement import executor_for
from orchestrator.papers.reproduction import PlannedSweep, require_data, wanted_data
from orchestrator.run.estimate import duration, stage_seconds, trial_cost
from orchestrator.run.prepare import prepare, worker_context
from orchestrator.terminal import format_table, say


def check_data(planned: Sequence[PlannedSweep]) -> None:
    """Whatever is on this machine is read now, so that no fault in it waits behind days of training."""
    require_data(planned)
    for sweep in planned:
        if sweep.has_data:
            prepare(sweep.requests[0])


def describe_cost(planned: Sequence[PlannedSweep]) -> str:
    rows = []
    times = []
    totals = [0, 0]
    for sweep in planned:
        trials, done = len(sweep.trainings), sweep.done
        examples = (trials - done) * sweep.settings.training.epochs * sweep.experiment.examples
        totals = [totals[0] + trials, totals[1] + done]
        if sweep.has_data:
            times.append(_seconds(sweep, trials - done))
        state = "here" if sweep.has_data else "to download" if sweep.experiment.downloads else "MISSING"
        time = duration(times[-1]) if sweep.has_data else "?"
        studies = ", ".join(sweep.experiment.studies)
        rows.append([sweep.name, studies, state, str(trials), str(done), f"{examples / 1e6:,.1f}", time])
    header = ["sweep", "studies", "data", "trials", "done", "million examples to train on", "time"]
    lines = [format_table(header, rows, left=3), "", f"{totals[0]} trials, {totals[1]} already done."]
    if times:
        lines.append(
            f"Estimate for the sweeps whose data is here: {duration(sum(times))}, without start-up or encoding."
        )
    if absent := [sweep for sweep in planned if not sweep.has_data]:
        lines += [
            "To fetch, into these folders below --data. A sweep is timed once its data is there.",
            *wanted_data(absent),
        ]
    return "\n".join(lines)


def _seconds(sweep: PlannedSweep, trials: int) -> float:
    if not trials:
        return 0
    folder, views, plan = prepare(sweep.requests[0])
    with (
        tempfile.TemporaryDirectory() as scratch,
        executor_for(sweep.settings.run, Path(scratch, "log"), say) as executor,
    ):
        cost = trial_cost(plan, executor, worker_context(sweep.requests[0], folder, plan.settings, views))
        return stage_seconds(plan, {"screen": 0, "sweep": trials}, cost, executor.allocation())["sweep"]
