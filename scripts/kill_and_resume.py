"""Kills a sweep with SIGKILL at random moments, reruns it each time, and compares it with an undisturbed one.

Run from the checkout: python -m scripts.kill_and_resume [--kills 20] [--seed 0]
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import psutil

from tests.helpers import commands

EPOCHS = 30
SWEEP = [
    "sweep",
    "components",
    "--local",
    "--set=run.executor=ray",
    "--components=adafocal,maxent,cpc,rankmixup,adats",
    f"--epochs={EPOCHS}",
]
SWEEP += ["--finalists=1", "--set=final_seeds=2", "--set=extras=[]", "--max-members=1"]
TRIALS = 16 + 4


def safe_epochs(folder: Path) -> dict[str, list[dict[str, float]]]:
    """Each row holds its own duration, so an epoch that is trained again does not compare equal."""
    return {path.parent.name: json.loads(path.read_text()) for path in folder.glob("trials/*/history.json")}


def kill_once(folder: Path, moments: random.Random) -> str:
    """A third of the kills fall anywhere in start-up, and the rest shortly after training has resumed."""
    before = safe_epochs(folder)
    driver = commands.start(*SWEEP, f"--out={folder}")
    started = time.monotonic()
    in_start_up = moments.random() < 1 / 3
    deadline = started + (moments.uniform(0, 15) if in_start_up else 300)
    while time.monotonic() < deadline and safe_epochs(folder) == before and driver.poll() is None:
        time.sleep(0.05)
    time.sleep(0 if in_start_up else moments.uniform(0, 2))
    if driver.poll() is not None:
        raise SystemExit(f"The sweep ended before it could be killed:\n{''.join(driver.communicate())}")
    processes = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    lived = time.monotonic() - started
    commands.finish(driver, -9)
    commands.wait_for(lambda: commands.all_ended(processes), seconds=20)
    assert_kept(before, folder)
    return f"after {lived:4.1f} s, with {sum(map(len, safe_epochs(folder).values()))} of {TRIALS * EPOCHS} epochs safe"


def assert_kept(before: dict[str, list[dict[str, float]]], folder: Path) -> None:
    after = safe_epochs(folder)
    for key, rows in before.items():
        assert after[key][: len(rows)] == rows, f"trial {key} repeated an epoch that its checkpoint held"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    moments = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        calm = Path(scratch, "calm")
        killed = Path(scratch, "killed")
        commands.peacock(*SWEEP, f"--out={calm}")
        for number in range(1, args.kills + 1):
            print(f"kill {number:2}: {kill_once(killed, moments)}", flush=True)
        before = safe_epochs(killed)
        commands.peacock(*SWEEP, f"--out={killed}")
        assert_kept(before, killed)
        commands.assert_same_bytes(calm, killed)
        commands.assert_tracked_once(commands.summary(killed)["mlflow"]["tracking_uri"], TRIALS, EPOCHS)
    print(f"After {args.kills} kills, results, weights and logits are the same bytes, and MLflow has each epoch once.")


if __name__ == "__main__":
    main()
