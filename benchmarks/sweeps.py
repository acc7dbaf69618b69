"""A whole components sweep, beside Ray's documented recipe and beside a bare loop.

Run: python -m benchmarks.sweeps REPEATS PRESET [KEY=VALUE ...]
"""

import json
import math
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.recipe import SUBSETS
from benchmarks.timing import compare, run_module, show
from benchmarks.workload import Workload
from orchestrator.executors.capacity import this_machine
from search_spaces.documents import assignments, merged

SAMPLE = 8
TRAININGS = 64


def recipe_seconds(workload: Workload, cores: int) -> float:
    """Tune's time for a sample, scaled to all 127 subsets. Start-up counts once."""
    count = cores * math.ceil(SAMPLE / cores)
    ran = run_module("benchmarks.recipe", json.dumps(workload.values), count)
    tuning = float(re.findall(r"seconds=([\d.]+)", ran.output)[-1])
    return ran.seconds - tuning + tuning * len(SUBSETS) / count


def main() -> None:
    repeats, preset, *changes = sys.argv[1:]
    workload = Workload.of(preset, **merged(assignments(changes)))
    cores = int(this_machine().cpus)
    is_demo = preset == "digits"
    seconds = defaultdict(list)
    sample = range(0, TRAININGS, 1 if is_demo else 4)

    def keep(name: str, value: float) -> None:
        seconds[name].append(value)
        show(f"Repeat {len(seconds[name])}, {name}", value, "s")

    for _ in range(int(repeats)):
        with tempfile.TemporaryDirectory() as scratch:
            keep("recipe", recipe_seconds(workload, cores))
            before = workload.bare_seconds(sample[::2], cores)
            keep("sweep", workload.sweep(Path(scratch)).seconds)
            after = workload.bare_seconds(sample[1::2], cores)
            keep("bare", (before + after) / 2 * TRAININGS / cores)
    recipe = f"Ray's recipe, scaled from {cores * math.ceil(SAMPLE / cores)} trials"
    compare(f"{recipe} / the sweep", seconds["recipe"], seconds["sweep"], at_least=30 if is_demo else 4)
    bare = f"The sweep / a bare loop on {cores} cores, timed on {len(sample)} of {TRAININGS} trainings"
    compare(bare, seconds["sweep"], seconds["bare"], at_most=0 if is_demo else 1.10)


if __name__ == "__main__":
    main()
