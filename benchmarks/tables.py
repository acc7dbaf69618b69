"""The default command beside AutoGluon, in test NLL and in processor time.

Run: python -m benchmarks.tables TABLES PYTHON OUT [FLAG ...]

Each file in the folder TABLES has the columns ``label`` and ``split``. PYTHON is that of an environment with
``autogluon.tabular[lightgbm,catboost,xgboost,fastai]``. AutoGluon's results are kept in OUT, so it runs only once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.timing import show


class Result(NamedTuple):
    nll: float
    seconds: float


class Usage(NamedTuple):
    seconds: float
    """Of processor time, from start to exit, with the processes that it waits for."""
    gigabytes: float
    """The peak of the largest of them."""


def usage(command: Sequence[object], **variables: str) -> Usage:
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), env=os.environ | variables, stdout=output, stderr=output)
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read()[-4000:]}")
    return Usage(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)


def first_sweep(table: Path, out: Path, flags: Sequence[str]) -> Usage:
    """With nothing cached, and in one process, so that all of its work is counted."""
    command = [sys.executable, "-m", "orchestrator", "sweep", "components", "--set=run.executor=process"]
    with tempfile.TemporaryDirectory() as cache:
        return usage([*command, "--data", table, "--out", out, *flags], PEACOCK_CACHE=cache)


def peacock(table: Path, out: Path, flags: Sequence[str]) -> Result:
    seconds = first_sweep(table, out, flags).seconds
    return Result(json.loads((out / "summary.json").read_text())["shipped"]["test"]["nll"], seconds)


def autogluon(table: Path, python: Path, kept: Path) -> Result:
    if not kept.exists():
        partial = kept.with_suffix(".partial")
        command = [python, Path(__file__).with_name("autogluon_run.py"), table, partial]
        seconds = usage(command, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1").seconds
        kept.write_text(json.dumps({**json.loads(partial.read_text()), "seconds": seconds}))
        partial.unlink()
    stored = json.loads(kept.read_text())
    return Result(stored["nll"], stored["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    for name in ("tables", "python", "out"):
        parser.add_argument(name, metavar=name.upper(), type=Path)
    args, flags = parser.parse_known_args()
    args.out.mkdir(parents=True, exist_ok=True)
    sweeps = Path(tempfile.mkdtemp(prefix="sweeps-", dir=args.out))
    pairs = []
    for table in sorted(args.tables.iterdir()):
        name = table.name.partition(".")[0]
        theirs = autogluon(table, args.python, args.out / f"autogluon-{name}.json")
        ours = peacock(table, sweeps / name, flags)
        pairs.append((ours, theirs))
        scores = f"NLL {ours.nll:.4f} in {ours.seconds:.0f} s / AutoGluon's {theirs.nll:.4f} in {theirs.seconds:.0f} s"
        show(f"{name} ({scores})", ours.nll / theirs.nll, "times", at_most=1.15)
    ratios = [ours.nll / theirs.nll for ours, theirs in pairs]
    show("NLL over AutoGluon's, as a geometric mean", geometric_mean(ratios), "times", at_most=0.98)
    own, other = (sum(result.seconds for result in side) for side in zip(*pairs, strict=True))
    show(f"Processor time over AutoGluon's ({own:.0f} s / {other:.0f} s)", own / other, "times", at_most=0.5)


if __name__ == "__main__":
    main()
