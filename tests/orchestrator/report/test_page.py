import base64
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits

import peacock
from tests.helpers import hasty
from tests.helpers import miniatures as mini
from tests.helpers.commands import PLUGINS, QUICK, TINY, results, summary
from tests.orchestrator.report.reading import (
    NASTY,
    assert_compiles,
    commands,
    laid_out,
    needs_browser,
    needs_latex,
    page,
    table,
    words,
)
from tests.trainables.shipping.sweeps import ONE_FIT


def digits(path, scramble_test=False):
    images, labels = load_digits(n_class=len(NASTY), return_X_y=True)
    images = (images.reshape(-1, 8, 8) * 15).astype(np.uint8)
    test_labels = np.random.default_rng(0).permutation(labels[300:400]) if scramble_test else labels[300:400]
    np.savez(
        path, x_train=images[:300], y_train=labels[:300], x_test=images[300:400], y_test=test_labels, classes=NASTY
    )
    return [f"--data={path}", "--set=model.widths=[]", "--set=data.cross_fit_below=0", *QUICK, "--epochs=2"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    home = tmp_path_factory.mktemp("whole")
    flags = ["--components=adafocal,cpc,acls,adats", "--finalists=1", "--set=final_seeds=2", "--set=extras=[]"]
    hasty.run_in(
        home, "sweep", "components", *digits(home / "d.npz"), *flags, "--out=s", keep="references report figures"
    )
    return home / "s"


@pytest.fixture(scope="module")
def risks(tmp_path_factory):
    """What calibrate and evaluate make of six sites. At the last the risk is too high, and in a way that ECE hides."""
    home = tmp_path_factory.mktemp("risks")
    random = np.random.default_rng(0)
    site, log_odds = np.arange(6000) % 6, random.normal(0, 1.3, 6000)
    is_ill = random.random(6000) < expit(log_odds - 0.8 * (site == 5))
    names = np.array(["a", "b", "c", "d", "St_Bartholomew_and_the_Royal_London_Hospitals_Trust", "Bergen"])
    table = {"probability": expit(2 * log_odds + 1), "label": np.where(is_ill, "ill", "well"), "site": names[site]}
    pd.DataFrame(table).to_csv(home / "s.csv", index=False)
    hasty.run_in(home, "calibrate", "s.csv", "--positive=ill", "--calibrators=platt", "--out=Bob's $x", keep="figures")
    hasty.run_in(home, "evaluate", "Bob's $x", "s.csv", "--out=checked", keep="figures")
    return home


@pytest.mark.slow
@needs_browser
def test_in_a_browser_nothing_overflows_a_phone_and_the_answer_is_on_the_first_screen(whole, risks, tmp_path):
    folders = [whole, risks / "Bob's $x", risks / "checked"]
    views = laid_out([(folder, *size) for size in ((400, 800), (1280, 800)) for folder in folders], tmp_path)
    assert [(view["overflows"], view["undrawn"]) for view in views] == [([], 0)] * 6
    for box in (view[name] for view in views[3:] for name in ("picture", "next")):
        assert box["height"] > 60 and box["bottom"] <= 800 and box["right"] <= 1280


@pytest.mark.slow
def test_two_classes_lead_with_the_site_whose_risk_is_off(risks):
    scores = pd.read_csv(risks / "s.csv").query("site == 'Bergen'")
    said = words(risks / "Bob's $x").partition("What to do next")[0]
    expected, seen = map(float, re.search(r"At site Bergen.*expects (.*)% to be 'ill', and (.*)% are", said).groups())
    assert "No. It is far off at 1 of these 6 sites" in said
    assert seen == pytest.approx(100 * (scores["label"] == "ill").mean(), abs=0.05) and expected > seen + 8

    rows = re.findall(r"Threshold</th>.*?</table>", page(risks / "Bob's $x"), re.DOTALL)[0]
    pairs = re.findall(r'all examples</td><td class="label">([\d.]+)<.*"Raw probability">([\d.]+)<', rows)
    cuts, raw = np.array(pairs, float).T
    calibrated = peacock.load_bundle(risks / "Bob's $x").predict(pd.DataFrame({"probability": raw}))[:, 1]
    assert {0.1, 0.3, 0.5} < set(cuts) and calibrated == pytest.approx(cuts, abs=0.01)


def test_the_commands_run_as_copied_and_apply_the_thresholds_that_the_page_gives(risks, run):
    shutil.copytree(risks, Path.cwd(), dirs_exist_ok=True)
    folder = Path("Bob's $x")
    made = {}
    for line in commands(folder):
        arguments = [{"INPUT": "s.csv", "DATA": "s.csv"}.get(word, word) for word in shlex.split(line)[1:]]
        run(*arguments)
        made[arguments[3]] = pd.read_csv("predictions.csv")
    numbers = re.findall(r"probability is at least (0\.\d+)", words(folder))
    in_set, for_recall = map(float, numbers)
    assert made["--coverage"]["set"].str.contains("ill").equals(made["--coverage"]["p(ill)"] >= in_set)
    assert (made["--min-recall"]["class"] == "ill").equals(made["--min-recall"]["p(ill)"] >= for_recall)


def test_the_threshold_is_the_bundles_and_a_site_that_breaks_it_is_named(run):
    random = np.random.default_rng(0)
    for name, flipped in (("home", 0), ("near", 0), ("far", 0.4)):
        x = random.normal(size=(1500 if name == "home" else 140, 2))
        np.savez(name, x=x, y=(x[:, 0] + 0.3 * random.normal(size=len(x)) > 0) ^ (random.random(len(x)) < flipped))
    flags = ["--methods=ce", "--components=cpc", "--data=home.npz", "--shift=near.npz", "--shift=far.npz", *ONE_FIT]
    run("sweep", "baselines", *flags, "--out=t", keep="report")
    said = words(Path("t"))
    assert "far off at 1 of the 2 sites tested. On far, the worst" in said
    assert commands(Path("t"))[0] == "peacock calibrate t/best --unlabelled SITE --data LABELLED"
    bundle, far = peacock.load_bundle("t/best"), np.load("far.npz")
    threshold = float(re.search(r"confidence is at least (0\.\d+)", said)[1])
    assert threshold == pytest.approx(bundle.threshold(0.05), abs=1e-6)
    taken = (p := bundle.predict(far["x"])).max(1) >= threshold
    wrong = (p.argmax(1) != far["y"])[taken].mean()
    assert f"On far, the worst, it accepts {taken.mean():.0%}, and {wrong:.1%} of those are wrong" in said


@pytest.mark.slow
def test_the_page_of_a_whole_sweep(whole):
    text = page(whole)
    assert re.search(r"<h1>.*</h1>\s*(<p>)?.*(Keep cross-entropy|Ship) |<h1>(Keep cross-entropy|Ship) ", text)
    assert re.search("On test data.*accuracy is", text)
    assert "These effects are from one seed" in text and "weighter ended on weights of" in text
    assert "Exact Shapley" in text and "cannot be known" not in text
    assert "<script" not in text and "&lt;script&gt;" in text and not re.search(r'(src|href)="(?!data:|#)', text)
    pictures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,(.*?)"', text)]
    assert any(NASTY[2] in "".join(picture.itertext()) for picture in pictures)
    for title in ("Calibration by class", "Interactions", "16 subsets", "Weights of", "Gammas of", "Clean against"):
        assert f'alt="{title}' in text


@pytest.mark.slow
def test_its_tables_hold_the_trials_scores(whole):
    rows = [row for row in results(whole) if row["split"] == "test"]
    ece = {(r["components"], r["calibrator"]): float(r["ece"]) for r in rows if r["stage"] == "sweep"}
    wanted = {"with": "", "without_adats": "none", "kind": "shapley", "split": "test", "metric": "ece"}
    total = sum(float(row["effect"]) for row in table(whole, "effects") if wanted.items() <= row.items())
    assert total == pytest.approx(ece["adafocal+cpc+acls+adats", "adats"] - ece["none", "none"])

    final = [
        100 * float(r["ece"]) for r in rows if (r["stage"], r["method"], r["calibrator"]) == ("final", "ce", "none")
    ]
    row = table(whole, "finalists-scores")[1]
    assert [float(row[name]) for name in ("ce", "ce sd")] == pytest.approx([np.mean(final), np.std(final, ddof=1)])
    assert "'=1+1" in table(whole, "finalists-classes")[0]


@pytest.mark.slow
@needs_latex
def test_its_tables_compile(whole):
    assert_compiles(whole / "tables")


def test_it_is_written_again_on_another_metric_and_split(whole, run):
    folder = shutil.copytree(whole, Path("s"))
    Path("s/tables/mine.tex").touch()
    run("report", "s", "--metric=nll", "--split=val")
    assert "does to NLL on val" in page(folder) and Path("s/tables/mine.tex").exists()
    assert "Did you mean 'test'" in run("report", "s", "--split=tst", status=2)[1]


def test_changing_test_labels_changes_no_choice(run):
    flags = ["--components=cpc,acls", "--finalists=2", "--set=final_seeds=2", "--set=extras=augmix"]
    for name, scramble in (("true", False), ("scrambled", True)):
        run("sweep", "components", *digits(f"{name}.npz", scramble), *flags)
    first, second = (summary(Path("sweeps", name)) for name in ("true", "scrambled"))

    def choices(report):
        candidates = [report["winner"], *report["finalists"]]
        return report["tied"], [(c["method"], c["calibrator"], c["score"]) for c in candidates]

    assert choices(first) == choices(second)
    assert first["winner"]["metrics"]["test"]["accuracy"] > second["winner"]["metrics"]["test"]["accuracy"] + 0.3
    assert len({path.read_bytes() for path in Path("sweeps").glob("*/best/model.safetensors")}) == 1


def test_an_unfinished_sweep_with_a_failed_seed(run):
    broken = [f"--set=plugins={PLUGINS}", "--components=cpc,acls,nan"]
    run("sweep", "ablation", *TINY, *broken, status=1)
    plan = Path("sweeps/digits/plan.json")
    plan.write_text(plan.read_text().replace('"complete": true', '"complete": false'))
    said = run("report")[0]
    assert said.startswith("3 of 5 trials failed") and "So far, " in said
    assert all(text in page(plan.parent) for text in ("is unfinished", "With one seed", "Failed: ", "n/a (0 of 1)"))


def test_a_report_gathers_the_studies_of_its_folder(run):
    mini.cifar_c(Path("data"))
    flags = ["--preset=cifar10-small", "--set=data={name: cifar10}", "--data=data", *QUICK, "--epochs=1"]
    flags += ["--set=model.widths=[4]"]
    run("sweep", "weighters", *flags, "--components=cpc", "--set=weighters=equal,dwa")
    run("sweep", "ablation", *flags, "--components=cpc,acls,dual")
    run("sweep", "search", *flags, "--components=cpc,acls", "--trials=9", keep="report")
    folder = Path("sweeps/cifar10-small")
    assert all(text in page(folder) for text in ("not Shapley", "Calibration by severity", "Parameter importances"))
    assert [row["Sum"] and round(float(row["Sum"]), 6) for row in table(folder, "weighters")] == ["", 1, 1]
    assert len(table(folder, "ablation")) == 4
