"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn.linear_model import LogisticRegression
from torch import nn
from torchvision import transforms

import peacock
from orchestrator.cli.arguments import parse
from orchestrator.estimators import peacock_classifier as sweeping
from orchestrator.run.flow import start
from search_spaces.documents import overlay
from search_spaces.presets import preset_names, read_preset
from search_spaces.schema import Run, Screen, Search
from search_spaces.settings import Settings
from search_spaces.space import Space
from tests.helpers import ROOT, hasty
from tests.helpers import miniatures as mini
from tests.helpers.commands import results, summary
from trainables.data.base import DataSource
from trainables.learners.network import Training
from trainables.learners.one_step import OneStepLearner
from trainables.views.backbone import Backbone

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
SMALL = {"finalists": 0, "learners": "network", "options.adats.epochs": 1, "tune.weight_decays": []}
"""Settings for every sweep. A page's own flags override them."""
ONLY_PARSED = ("ui", "check", "reproduce")
"""These start a server or Ray, or need the papers' data for more than a dry run. Their own tests run them."""
pytestmark = pytest.mark.filterwarnings("ignore")


def text(page):
    return (ROOT / "docs" / page).read_text()


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", text(page), re.DOTALL)


def block(page, language):
    return next(code for own, code in blocks(page) if own == language)


def commands(code):
    """The arguments of each line that is a `peacock` command under any of its names."""
    lines = re.sub(r"python -m orchestrator\.sweep", "peacock sweep", code.replace("\\\n", ""))
    lines = re.sub(r"sbatch .*slurm\.sbatch", "peacock", lines)
    return [words[1:] for line in lines.splitlines() if (words := shlex.split(line, True))[:1] == ["peacock"]]


def shrunk(arguments):
    if arguments[0] != "sweep":
        return arguments
    given = {word.removeprefix("--") for word in arguments if word.startswith("--")}
    small = [f"--set={name}={value}" for name, value in SMALL.items() if name not in given]
    small += ["--epochs=1"] * ("epochs" not in given)
    small += ["--components=dual"] * given.isdisjoint({"components", "config"})
    small += ["--set=model.widths=[4]", "--set=data.train_size=100"] * given.isdisjoint({"data", "config"})
    return [*arguments, *small, *["--trials=3"] * ("trials" in given)]


def loans(count):
    table = mini.patients(count).rename(columns={"record_id": "id", "admitted": "applied_on"})
    return table.assign(label=np.where(table.pop("ill") == "yes", "default", "repaid"))


@pytest.fixture(scope="module")
def _home(tmp_path_factory):
    """The files that the pages name, and the two sweeps that they read."""
    home = tmp_path_factory.mktemp("docs")
    mini.RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
    for folder in ("photos", "other-site", "new-photos", "flowers/train", "flowers/val"):
        mini.class_folders(home / folder, "ab")
    mini.picture(home / "cat.jpg")
    mini.dinov2(home / "backbone")
    mini.patients(100).to_csv(home / "patients.csv", index=False)
    for name, count in ("loans", 300), ("march", 100):
        loans(count).to_csv(home / f"{name}.csv", index=False)
    for name in ("scores", "new-scores"):
        risk = mini.RANDOM.random(200)
        scores = pd.DataFrame({"probability": risk, "label": (mini.RANDOM.random(200) < risk**2).astype(int)})
        scores.to_csv(home / f"{name}.csv", index=False)
    shutil.copytree(ROOT / "examples", home / "examples")
    hasty.run_in(home, *shrunk(["sweep", "components", "--data", "loans.csv"]))
    photos = ["sweep", "components", "--data", "photos/", "--shift", "other-site/"]
    hasty.run_in(home, *shrunk(photos), keep="tracking model")
    return home


@pytest.fixture
def follow(_home, run, sweep_here, without_ray, monkeypatch):
    """Runs a page from top to bottom, with small sweeps in this process. It returns the page's Python names."""
    shutil.copytree(_home, ".", dirs_exist_ok=True)

    def small_request(study, keywords, *others):
        return request_for(study, keywords | {"epochs": 1, "components": "dual", "set": SMALL}, *others)

    request_for = sweeping.request_for
    monkeypatch.setattr(sweeping, "request_for", small_request)
    monkeypatch.setattr(sweeping, "run_elsewhere", lambda request, *_, **__: start(request).folder.store.url)

    def page_run(page, replacements=(), **names):
        names["sweep_here"] = sweep_here
        for language, code in blocks(page):
            for old, new in [("peacock.sweep(", "sweep_here("), *replacements]:
                code = code.replace(old, new)
            if language == "python":
                with without_ray():
                    exec(code, names)
            for arguments in commands(code) if language == "sh" else []:
                if arguments[0] not in ONLY_PARSED or "--dry-run" in arguments:
                    run(*shrunk(arguments))
        return names

    return page_run


def rows(count=200):
    X = mini.RANDOM.normal(size=(count, 3))
    return X, (X[:, 0] > 0).astype(int)


def methods(folder):
    return {row["method"] for row in results(Path("sweeps", folder))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses(page):
    for arguments in commands("".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))):
        assert parse(arguments).command == arguments[0]


def test_the_readme(follow):
    X, y = rows()
    names = follow("../README.md", X=X, y=y, X_new=X[:40] + 0.01)
    assert len(names["decisions"]["set"]) == 40 and methods("digits") == {"ce", "dual-only"}


def test_running_a_sweep(follow):
    follow("studies.md")
    assert summary(Path("sweeps/search"))["trials"]["total"] == 3 and methods("digits") == {"ce", "dual-only"}


def test_choosing_the_learners(follow):
    follow("choosing.md")
    assert {"forest", "linear"} <= methods("loans")


def test_your_data_and_tables(follow):
    follow("data.md")
    follow("tables.md")
    assert "applied_on" in Path("sweeps/by-time/best/bundle.json").read_text()


def test_another_backbone(follow):
    follow("backbones.md", [("timm/resnet50.a1_in1k", "backbone")])
    assert peacock.load_bundle("sweeps/resnet50/best").predict("cat.jpg").shape == (1, 2)


def test_predicting(follow):
    names = follow("decisions.md")
    assert names["probabilities"].shape == (100, 2) and {"set", "accepted"} <= set(names["decisions"])
    assert len(pd.read_csv("predictions.csv")) == 20


def test_evaluating(follow):
    assert follow("evaluating.md")["check"].labelled == 100 and Path("march/report.html").exists()


def test_calibrating(follow):
    X, y = rows()
    names = follow("calibrating.md", model=LogisticRegression().fit(X, y), X_held_out=X, y_held_out=y, X_new=X)
    assert (names["calibrated"].argmax(1) == y).mean() > 0.9


def test_serving(follow, monkeypatch):
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)  # the page sets these two
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    names = follow("serving.md")
    from_onnx = names["session"].run(None, {"images": names["pixels"]("cat.jpg")[None]})[0]
    np.testing.assert_allclose(from_onnx, names["probabilities"], atol=1e-5)


def test_sweeping_from_python(follow):
    resize = transforms.ToTensor()
    names = follow(
        "python.md",
        [("epochs=30", "epochs=2")],
        augment=transforms.Compose([transforms.RandomHorizontalFlip(), resize]),
        resize=resize,
        Net=lambda classes: nn.Sequential(nn.Flatten(), nn.Linear(3 * 12 * 12, classes)),
    )
    assert names["probabilities"].argmax(1).tolist()[:2] == [0, 1] and len(methods("flowers")) == 3


def test_the_estimators(follow):
    assert follow("scikit-learn.md")["model"].classes_.tolist() == [*range(10)]


def test_plug_ins(follow):
    Path("entropy.py").write_text(code := block("plugins.md", "python"))
    follow("plugins.md", [(code, "")])
    assert {row["components"] for row in results(Path("sweeps/digits"))} == {"none", "dual", "entropy", "dual+entropy"}
    assert "logit-penalty" in methods("spirals") and "neighbours" in methods("loans")


def test_the_papers_page(follow):
    Path("datasets").mkdir()
    follow("papers.md", [("sweeps/a sweeps/b", "sweeps/loans sweeps/photos")])
    assert Path("both/report.html").exists()


@pytest.mark.slow
def test_your_own_loop():
    torch.manual_seed(0)
    exec(block("own-loop.md", "python"), names := {})
    assert names["scores"]["accuracy"] > 0.6 and names["scores"]["ece"] < 0.06


@pytest.mark.parametrize("page", ["plugins.md", "own-loop.md"])
def test_your_own_loss_and_loop_fit_a_screen(page):
    assert len(text(page).partition("\n## ")[0].splitlines()) <= 30


@pytest.mark.parametrize("page", ["data.md", "settings.md"])
def test_the_config_files_are_valid(page):
    config = yaml.safe_load(block(page, "yaml"))
    preset = config.get("preset", "images")
    assert Settings.checked(overlay({"preset": preset, **read_preset(preset)}, config)).preset == preset


def test_the_search_ranges_example_is_valid():
    settings = Settings.checked(
        {"preset": "digits", **read_preset("digits"), **yaml.safe_load(block("studies.md", "yaml"))}
    )
    variant = Space(settings, settings.model_part).build(
        lambda name, domain: domain.values[-1] if hasattr(domain, "values") else domain.high
    )
    assert (variant.recipe.options["acls"]["margin"], variant.recipe.options["rankmixup"]["mode"]) == (8, "full")


def test_every_setting_preset_and_learner_is_documented():
    def missing(names, *pages):
        return [name for name in names if not re.search(rf"[`.-]{name}\b", "".join(map(text, pages)))]

    assert missing([name for own in (Settings, Training, Run) for name in own.model_fields], "settings.md") == []
    assert missing([*Screen.model_fields, *Search.model_fields], "settings.md", "studies.md", "choosing.md") == []
    assert missing(DataSource.Options.model_fields.keys() - {"path", "shift", "val_shift"}, "settings.md") == []
    assert missing(Backbone.model_fields, "backbones.md") == []
    assert missing([name.removeprefix("cifar10-") for name in preset_names()], "data.md", "papers.md") == []
    built_in = [name for name, kind in OneStepLearner.registered().items() if kind.__module__.startswith("trainables")]
    assert missing(built_in, "choosing.md") == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", text("../README.md"))
    assert set(listed) == {page.name for page in ROOT.glob("docs/*.md")}
