"""The default components sweep from start to exit, beside another checkout's; and one trial from Python.

Run: python -m benchmarks.start_to_exit CHECKOUT [--rounds N] [FLAGS OF `peacock sweep`, such as --data PATH]
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.timing import Ran, compare, show

HERE = Path(__file__).parents[1]
SAME_TRIALS = ["--learners=network", "--set=options.adats.temperature_widths=[128, 128]"]
"""What makes this checkout train the trials of version 0.2, which has no other learners."""
ONE_TRIAL = """
import sys, time
import torch
print(time.time(), flush=True)
import peacock
peacock.sweep("baselines", data=sys.argv[1] or None, methods="ce", finalists=0)
"""


def proportional_gigabytes(root: psutil.Process) -> float:
    """Of a process and all that it has started, with each shared page counted once."""
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e9


def run(checkout: Path, cache: Path, *arguments: str) -> Ran:
    """Python on that checkout, in a new folder."""
    variables = {**os.environ, "PYTHONPATH": str(checkout), "PEACOCK_CACHE": str(cache)}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0.0
        process = psutil.Popen([sys.executable, *arguments], cwd=folder, env=variables, stdout=output, stderr=output)
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(process.wait)
            while not wait([ended], timeout=2).done:
                peak = max(peak, proportional_gigabytes(process))
        seconds = time.perf_counter() - started
        output.seek(0)
        if ended.result():
            raise SystemExit(f"{arguments} failed in {checkout}:\n{output.read()[-4000:]}")
        return Ran(seconds, peak, output.read())


def one_trial_seconds(checkout: Path, cache: Path, data: str) -> float:
    """From the end of ``import torch`` to the exit."""
    output = run(checkout, cache, "-c", ONE_TRIAL, data).output
    return time.time() - float(output.split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("checkout", type=lambda path: Path(path).resolve())
    parser.add_argument("--rounds", type=int, default=3, help="of whole sweeps; 0 times only the one trial")
    parser.add_argument("--data", type=lambda path: path and str(Path(path).resolve()), default="")
    args, flags = parser.parse_known_args()
    sweep = ["-m", "orchestrator", "sweep", "components", "--local", "--seeds=1", *flags]
    sweep += [f"--data={args.data}"] if args.data else []

    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = (HERE, Path(scratch, "ours")), (args.checkout, Path(scratch, "theirs"))
        first, *later = (one_trial_seconds(*ours, args.data) for _ in range(4))
        show("One trial beyond importing torch, with an empty cache", first, "s")
        show("One trial beyond importing torch, on data that has been read before", median(later), "s", at_most=5)
        if not args.rounds:
            return
        one_trial_seconds(*theirs, args.data)  # it fills that cache too, with any backbone's features
        rounds = [(run(*ours, *sweep, *SAME_TRIALS), run(*theirs, *sweep)) for _ in range(args.rounds)]
    new, old = zip(*rounds, strict=True)
    compare("The other checkout's sweep / this one's", [ran.seconds for ran in old], [ran.seconds for ran in new])
    show("Peak memory (PSS), the other checkout", max(ran.peak_gigabytes for ran in old), "GB")
    show("Peak memory (PSS), this one", max(ran.peak_gigabytes for ran in new), "GB", at_most=2.5)


if __name__ == "__main__":
    main()
