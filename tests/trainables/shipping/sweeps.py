"""Tiny sweeps whose bundle holds the winner that a test names."""

import json
from pathlib import Path

import numpy as np

from tests.helpers import hasty
from tests.helpers.commands import QUICK
from tests.orchestrator.results.winners import record_winner

HISTOGRAM = [f"--set=plugins={Path(__file__).with_name('histogram.py')}", "--learners=network,histogram"]
ONE_FIT = [*QUICK, "--set=tune.weight_decays=[]", "--set=data.cross_fit_below=0"]
TWO_SEEDS = ["--finalists=2", "--set=final_seeds=2", "--set=extras=[]", "--set=final_calibrators=[]"]


def ship(*flags, method="ce", calibrator="temperature", keep=""):
    """In ./s. A launch that adds nothing ships the winner that its folder records."""
    command = ["sweep", "components", "--components=adats", *QUICK, "--set=data.generated_shift=false", *flags]
    hasty.run_in(".", *command, "--out=s")
    record_winner("s", lambda candidates: {own.name: own for own in candidates}[method, calibrator])
    hasty.run_in(".", *command, "--out=s", keep=keep)
    manifest = json.loads(Path("s/best/bundle.json").read_text())
    assert (manifest["origin"]["method"], manifest["calibrator"]["name"]) == (method, calibrator)
    return Path("s")


def two_signals(path):
    """Half of the rows follow a line, which a linear network finds, and half a band, which the histogram finds."""
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 2)).astype(np.float32)
    y = np.where(random.random(1500) < 0.5, x[:, 0] > 0, np.abs(x[:, 1]) > 0.67).astype(int)
    np.savez(path, x_train=x[300:], y_train=y[300:], x_test=x[:300], y_test=y[:300])
    flags = [f"--data={path}", "--set=model={name: head}", "--set=training.lr=0.03", *ONE_FIT, *HISTOGRAM]
    return flags, x[:300]
