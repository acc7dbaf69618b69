"""What a trial costs beyond its own work, at 128 and 1,280 trials, and the commands that read 1,280.

The trials are the demo's with one step an epoch: they log and store as much, and compute little.
Run: python -m benchmarks.scale REPEATS
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.timing import run_module, show
from benchmarks.workload import Workload
from orchestrator.executors.capacity import this_machine


def main() -> None:
    repeats = int(sys.argv[1])
    cores = int(this_machine().cpus)
    workload = Workload.of("digits", data={"train_size": 128}, options={"adats": {"epochs": 1}})
    costs: dict[int, list[float]] = {128: [], 1280: []}
    peak = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for repeat in range(repeats):
            folder = Path(scratch, str(repeat))
            fixed = workload.sweep(folder / "4", "--components=adafocal,cpc,adats").seconds
            own = [workload.bare_seconds(range(64), cores)]
            for trials, measured in costs.items():
                ran = workload.sweep(folder / str(trials), f"--seeds={trials // 64}")
                own.append(workload.bare_seconds(range(64), cores))
                measured.append((ran.seconds - fixed) * cores / (trials - 4) - median(own[-2:]))
                peak = max(peak, ran.peak_gigabytes)
        show("A trial's own work", median(own), "s of one core")
        for trials, measured in costs.items():
            show(f"One more trial, beyond that, at {trials:,}", median(measured), "s of one core", at_most=0.25)
        show("That cost at 1,280 / at 128", median(costs[1280]) / median(costs[128]), "times", at_most=1)
        show("The driver's peak memory", peak, "GB", at_most=1.5)
        for command, target in (("status", 2), ("report", 30)):
            runs = [run_module("orchestrator", command, folder / "1280", "--local").seconds for _ in range(3)]
            show(f"peacock {command} on 1,280 trials", median(runs), "s", at_most=target)


if __name__ == "__main__":
    main()
