"""A command ends on one screen, whatever it has to say."""

import random
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from orchestrator.report.verdict import verdict_of
from orchestrator.results.outcome import Outcome
from orchestrator.store.folder import SweepFolder
from orchestrator.terminal.ending import Ending, SmallTable
from tests.helpers.commands import PLUGINS, TINY
from tests.orchestrator.terminal.screens import one_screen


def name(draw, longest):
    return "".join(draw.choices("abcdefg /'$\\-病院é", k=draw.randint(1, longest)))


def sentence(draw, words):
    return " ".join(draw.choices(["the", "winner's", "calibration", "is", "off"], k=words))


def table(draw, rows, columns):
    cells = [[f"{name(draw, 200)}row{row}", *["12.3% [10.0, 14.0]"] * columns] for row in range(rows)]
    return SmallTable("Scores.", ["site", *["accuracy"] * columns], cells, leading=[rows - 1])


@pytest.mark.parametrize("seed", range(12))
def test_anything_fits_and_a_warning_is_whole_or_said_to_be_cut(seed):
    draw = random.Random(seed)
    warnings = [f"Warning {n}: {sentence(draw, draw.randint(1, 70))}." for n in range([0, 2, 5, 12, 18, 60][seed % 6])]
    ending = Ending(
        verdict=["Ship it.", f"{name(draw, 300)}\x1b[2J\n{sentence(draw, 30)}"],
        warnings=warnings,
        tables=[table(draw, draw.randint(1, 40), draw.randint(1, 9)) for _ in range(draw.randint(1, 3))],
        places={"Report": shlex.quote(name(draw, 100))},
        next_step="Predict.",
        command=f"peacock predict {shlex.quote(name(draw, 100))} INPUT",
    )
    said = one_screen(out := str(ending))
    assert said.startswith("Ship it.") and "Next: Predict. peacock predict" in said and not {"\x1b", "\0"} & set(out)
    if len(warnings) <= 2:
        assert f"row{len(ending.tables[0].rows) - 1} 12.3%" in said
    if all(warning in said for warning in warnings):
        return
    assert len(warnings) > 2 and "Scores." not in said and ending.rest in said
    begun = sum(f"Warning {number}:" in said for number in range(len(warnings)))
    assert begun == len(warnings) or (begun > 12 and f"There are {len(warnings) - begun} more warnings" in said)


def test_a_long_command_means_the_same_to_a_shell():
    draw = random.Random(0)
    for _ in range(20):
        words = [name(draw, draw.choice([8, 150])) for _ in range(4)]
        one_screen(out := str(Ending([], command=shlex.join(["printf", "%s\\n", *words]))))
        assert subprocess.run(["sh", "-c", out], capture_output=True, encoding="utf-8").stdout.splitlines() == words


def test_many_sites_long_names_and_failed_trials(run):
    generator = np.random.default_rng(0)

    def rows(count, shift=0.0):
        x = generator.normal(size=(count, 3))
        labels = np.where(x[:, 0] + shift + generator.logistic(size=count) > 0, "ill " * 30, "well")
        return pd.DataFrame(x, columns=list("abc")).assign(label=labels)

    rows(300).to_csv("d.csv", index=False)
    sites = [f"The Royal and Ancient Teaching Hospital of 東京 {'and its surroundings ' * 4}{n}.csv" for n in range(14)]
    for number, site in enumerate(sites):
        rows(40, shift=number / 3).to_csv(site, index=False)
    out = Path("a folder's name " * 6 + "that is long")
    flags = ["--data=d.csv", *(f"--shift={site}" for site in sites), f"--out={out}", f"--set=plugins={PLUGINS}"]
    flags += ["--methods=nan,buggy,fl,brier", "--set=tune.weight_decays=[]"]
    printed, _ = run("sweep", "baselines", *TINY, *flags, status=1)

    outcome = Outcome.read(SweepFolder(str(out)))
    verdict = verdict_of(outcome)
    assert verdict.warnings
    for said in map(one_screen, (printed, run("status", out)[0])):
        assert all(" ".join(text.split()) in said for text in (verdict.headline, *verdict.warnings, verdict.next_step))
        assert f"{len(outcome.failures)} failed" in said and "sites tested" in said
        assert all(cause in said for cause in ("KeyError: 'oops'", "The loss became"))

    pd.concat(rows(60, n / 3).assign(site=site) for n, site in enumerate(sites * 2)).to_csv("new.csv", index=False)
    said = one_screen(run("evaluate", out / "best", "new.csv", "--trust-plugins", status=3)[0])
    assert "Warning: " in said and "Next: " in said and "peacock calibrate" in said
    said = one_screen(run("calibrate", out / "best", "--data=new.csv", "--trust-plugins", f"--out={out}2")[0])
    assert "Chosen: " in said and "peacock predict" in said
