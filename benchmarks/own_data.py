"""The default command beside scikit-learn, and beside another checkout of Peacock, such as a release.

Run: python -m benchmarks.own_data OUT DATA ... [--beside CHECKOUT] [--warm] [FLAG ...]

The scikit-learn models are the references that every sweep fits. They get all the data but ``test``. The other
checkout's results are kept in OUT, so it runs only once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import psutil

from benchmarks.timing import show

_HERE = Path(__file__).parents[1]


class Result(NamedTuple):
    """The shipped model's scores on ``test``, the best reference's NLL, and the cost of all the sweep's processes."""

    accuracy: float
    nll: float
    reference: float
    seconds: float
    processor_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return (
            f"accuracy {self.accuracy:.1%}, NLL {self.nll:.4f}, {self.seconds:.0f} s, "
            f"{self.processor_seconds:.0f} processor seconds, {self.gigabytes:.1f} GB"
        )


def watch(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    """The processor seconds and the peak memory of it and its descendants, sampled until it ends.

    Nobody waits for Ray's workers, so the operating system would not count their time as ours.
    """
    seconds: dict[int, float] = {}
    peak = 0
    parent = psutil.Process(process.pid)
    while process.poll() is None:
        memory = 0
        with suppress(psutil.Error):
            for member in [parent, *parent.children(recursive=True)]:
                with suppress(psutil.Error):
                    seconds[member.pid] = sum(member.cpu_times()[:2])
                    memory += member.memory_full_info().pss  # pages that processes share count once
        peak = max(peak, memory)
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
    return sum(seconds.values()), peak / 1e9


def sweep(checkout: Path, data: Path, out: Path, flags: Sequence[str], is_warm: bool) -> Result:
    command = [sys.executable, "-P", "-m", "orchestrator.sweep", "components", f"--data={data}", f"--out={out}", *flags]
    log = out.with_name(f"{out.name}.log")
    with tempfile.TemporaryDirectory() as cache, log.open("w") as output:
        variables = (
            os.environ | {"PYTHONPATH": str(checkout.absolute())} | ({} if is_warm else {"PEACOCK_CACHE": cache})
        )
        started = time.perf_counter()
        with subprocess.Popen(command, env=variables, stdout=output, stderr=output) as process:
            cost = watch(process)
        seconds = time.perf_counter() - started
    if process.returncode:
        raise SystemExit(f"The sweep failed. See {log}.")
    test = json.loads((out / "best/bundle.json").read_text())["origin"]["scores"]["test"]
    reference = min(model["nll"] for model in json.loads((out / "summary.json").read_text())["references"])
    return Result(test["accuracy"], test["nll"], reference, seconds, *cost)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.own_data", description=__doc__, allow_abbrev=False)
    parser.add_argument("out", metavar="OUT", type=Path)
    parser.add_argument("data", metavar="DATA", type=Path, nargs="+")
    parser.add_argument("--beside", metavar="CHECKOUT", type=Path)
    parser.add_argument("--warm", action="store_true", help="use the features that PEACOCK_CACHE has")
    args, flags = parser.parse_known_args()
    args.out.mkdir(parents=True, exist_ok=True)
    sweeps = Path(tempfile.mkdtemp(prefix="sweeps-", dir=args.out))
    ratios = []
    for data in args.data:
        name = data.name.partition(".")[0]
        ours = sweep(_HERE, data, sweeps / name, flags, args.warm)
        print(f"{name}: {ours}", flush=True)
        reference = ours.reference
        if args.beside:
            if not (kept := args.out / f"beside-{name}.json").exists():
                kept.write_text(json.dumps(sweep(args.beside, data, sweeps / f"beside-{name}", flags, args.warm)))
            theirs = Result(*json.loads(kept.read_text()))
            reference = min(reference, theirs.reference)
            ratios.append(ours.nll / theirs.nll)
            show(f"NLL over the other checkout's ({theirs})", ratios[-1], "times")
            show("Time over its", ours.seconds / theirs.seconds, "times", at_most=1)
        show(f"NLL over the best reference's {reference:.4f}", ours.nll / reference, "times", at_most=1)
    if ratios:
        show("NLL over the other checkout's, as a geometric mean", geometric_mean(ratios), "times", at_most=0.9)


if __name__ == "__main__":
    main()
