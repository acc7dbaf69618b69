"""Runs the speed benchmarks, each in a process of its own: python -m benchmarks [NAME ...] [--cifar PATH]"""

import argparse
import subprocess
import sys

NAMES = ("step", "loading", "metrics", "calibrate", "streaming", "wide_tables", "digits", "scale", "cifar")
SHORTER = ("data={image_size: 16, train_size: 2500, calib_size: 1000, val_size: 1500}", "training.epochs=12")
"""So that three rounds of the CIFAR sweep take minutes, not hours."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", help=f"{', '.join(NAMES)} (default: all)")
    parser.add_argument("--cifar", metavar="PATH", help="CIFAR-10 as image folders, which `cifar` needs")
    parser.add_argument("--repeats", metavar="N", type=int, default=3, help="of whole sweeps (default: 3)")
    args = parser.parse_args()
    if strangers := set(args.names) - set(NAMES):
        parser.error(f"unknown benchmark {strangers.pop()}; choose from {', '.join(NAMES)}")
    if args.repeats < 1 or ("cifar" in args.names and not args.cifar):
        parser.error("--repeats must be at least 1, and the cifar benchmark needs --cifar PATH")
    repeats = str(args.repeats)
    commands = {
        "digits": ["benchmarks.sweeps", repeats, "digits"],
        "cifar": ["benchmarks.sweeps", repeats, "cifar10-small", f"data.path={args.cifar}", *SHORTER],
        "scale": ["benchmarks.scale", repeats],
    }
    failed = False
    for name in args.names or NAMES:
        print(f"\n{name}", flush=True)
        if name == "cifar" and not args.cifar:
            print("  skipped: it needs --cifar PATH")
            continue
        failed |= bool(subprocess.call([sys.executable, "-m", *commands.get(name, [f"benchmarks.{name}"])]))
    return failed


if __name__ == "__main__":
    sys.exit(main())
