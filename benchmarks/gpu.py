"""Checks and times the GPU path on random data, in under 8 minutes: python -m benchmarks.gpu [PART ...]

It runs from the checkout on PyTorch 2.11 or later, without Ray, MLflow or Optuna, and downloads nothing.
"""

import argparse
import os
import pkgutil
import signal
import subprocess
import sys
import time

import torch

PARTS = {
    "agreement": "gpu_checks:check_agreement",
    "waiting": "gpu_checks:check_waiting",
    "packs": "gpu_packs:time_packs",
    "encoding": "gpu_encoding:time_encoding",
    "networks": "gpu_networks:time_networks",
    "sharing": "gpu_networks:time_sharing",
    "compiling": "gpu_networks:time_compiling",
}
"""In the order of their importance, since time may run out."""
SECONDS = 450
PART_SECONDS = 180


def run_apart(part: str, flags: list[str], seconds: float) -> bool:
    """In a process of its own, since after a fault of the GPU every later call of a process may fail."""
    process = subprocess.Popen([sys.executable, "-u", "-m", "benchmarks.gpu", part, *flags], start_new_session=True)
    try:
        return process.wait(seconds) == 0
    except subprocess.TimeoutExpired:
        print(f"  Out of time. Run it alone: python -m benchmarks.gpu {' '.join([part, *flags])}")
        return False
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def main() -> str | None:
    deadline = time.monotonic() + SECONDS
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", metavar="PART", nargs="*", help=f"{', '.join(PARTS)}; one alone has no time limit")
    parser.add_argument("--cpu", action="store_true", help="rehearse it without a GPU, at a smaller size")
    args = parser.parse_args()
    if strangers := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {strangers.pop()}; choose from {', '.join(PARTS)}")
    if not args.cpu and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU here. Add --cpu to rehearse the benchmark without one.")
    if len(args.parts) == 1:
        return pkgutil.resolve_name(f"benchmarks.{PARTS[args.parts[0]]}")(gpus=int(not args.cpu))

    print(f"{'CPU' if args.cpu else torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    failed = []
    for part in args.parts or PARTS:
        print(f"\n{part}", flush=True)
        if not run_apart(part, ["--cpu"] * args.cpu, min(PART_SECONDS, deadline - time.monotonic())):
            failed.append(part)
    print(f"\nIt took {time.monotonic() - deadline + SECONDS:.0f} s.", flush=True)
    return f"Failed or unfinished: {', '.join(failed)}." if failed else None


if __name__ == "__main__":
    sys.exit(main())
