"""The default sweep's winner beside its baseline, clean and shifted: python -m benchmarks.shifts OUT [--cifar PATH]

It runs the digits demo on five split seeds, and with ``--cifar`` the preset ``cifar10-small``. Sweeps in OUT resume,
and any other flag goes to all of them.
"""

import argparse
import json
from pathlib import Path

from benchmarks.timing import run_module, show

SPLIT_SEEDS = 5
MOST_HARM = 1.02
OF_CIFAR = {"nll": 0.92, "ece": 0.75}
"""The most that each may be under shift, as a multiple of the baseline's."""


def compare(out: Path, under_shift: dict[str, float], *flags: str) -> None:
    """The model in ``best/``, and the mean of the baseline's fresh seeds."""
    run_module("orchestrator.sweep", "components", "--local", f"--out={out}", *flags)
    summary = json.loads((out / "summary.json").read_text())
    shipped, baseline = summary["shipped"], summary["baseline"]["metrics"]
    print(f"{out.name}: {summary['winner']['method']} with {summary['winner']['calibrator']}")
    for split, limits in (("test", {"nll": MOST_HARM}), ("shift", under_shift)):
        for metric in ("accuracy", "nll", "ece"):
            own, other = shipped[split][metric], baseline[split][metric]
            show(f"{split} {metric} ({own:.4f} / {other:.4f})", own / other, "times", at_most=limits.get(metric, 0))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shifts", description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path)
    parser.add_argument("--cifar", metavar="PATH", help="CIFAR-10 as image folders")
    args, flags = parser.parse_known_args()
    for seed in range(SPLIT_SEEDS):
        own = "--preset=digits", f"--set=data.split_seed={seed}"
        compare(args.out / f"digits-{seed}", {"nll": MOST_HARM}, *own, *flags)
    if args.cifar:
        compare(args.out / "cifar", OF_CIFAR, "--preset=cifar10-small", f"--data={args.cifar}", *flags)


if __name__ == "__main__":
    main()
