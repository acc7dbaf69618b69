from pathlib import Path

import pytest
import yaml

from orchestrator.run import flow as start
from tests.helpers import ROOT
from tests.helpers import miniatures as mini
from tests.helpers.commands import stamps


def write_paper(**second):
    Path("data/cifar").mkdir(parents=True)
    mini.cifar(Path("data/cifar"))
    own = {"preset": "cifar10", "model": {"name": "small-cnn", "widths": [4]}}
    sweeps = {
        "one": {"folder": "cifar", "source": "batches", "examples": 30, "settings": own},
        "two": {"folder": "none", "source": "", "downloads": True, "examples": 900, "settings": {}} | second,
    }
    shared = {"methods": ["fl"], "components": ["cpc"], "finalists": 0, "training": {"epochs": 1}}
    Path("mine.yaml").write_text(yaml.safe_dump({"settings": shared, "sweeps": sweeps}))
    return ["reproduce", "mine.yaml", "--data=data"]


def test_a_paper_resumes_as_a_whole_and_ends_with_one_report(run, monkeypatch):
    command = write_paper(studies=["baselines", "ablation"])
    real = start.start

    def until_the_second(request):
        if request.out.endswith("two"):
            raise KeyboardInterrupt
        return real(request)

    with monkeypatch.context() as patch:
        patch.setattr(start, "start", until_the_second)
        run(*command, status=130)
    trained = stamps(Path("sweeps/mine/one"))
    assert "5 trials, 2 already done" in run(*command, "--dry-run")[0]
    assert "2 sweeps: one, two" in run(*command)[0]
    assert stamps(Path("sweeps/mine/one")) == trained and len(stamps(Path("sweeps/mine/two"))) == 3
    assert Path("sweeps/mine/tables/ranks-test-ece.csv").read_text().startswith("Method,one,one sd,one seeds,two,")


@pytest.mark.parametrize(
    "fault, message",
    [
        ({"downloads": False, "source": "the X-rays"}, "none/: the X-rays"),
        ({"settings": {"methods": ["focol"]}}, "Unknown method"),
        ({"folder": "cifar", "settings": {"preset": "pacs"}}, "<domain>/<class>"),
    ],
)
def test_a_fault_in_the_last_sweep_is_found_before_the_first_trains(run, fault, message):
    assert message in run(*write_paper(**fault), status=2)[1]
    assert not list(Path().glob("sweeps/**/record.json"))


@pytest.mark.quick
@pytest.mark.parametrize(
    "paper, expected",
    [
        ("peacock", ["CIFAR-100-C/", "civilcomments_v1.0/", "300 trials"]),
        ("MDCA", ["MISSING", "chest_xray/", "402 trials"]),
        (ROOT / "benchmarks/claims.yaml", ["pacs/"]),
    ],
)
def test_a_dry_run_lists_the_data_and_the_trials_and_fetches_nothing(run, monkeypatch, paper, expected):
    monkeypatch.setenv("PEACOCK_CACHE", "cache")
    out, _ = run("reproduce", paper, "--dry-run")
    assert [text for text in expected if text not in out] == []
    assert not list(Path().iterdir())


@pytest.mark.quick
def test_unknown_names_are_refused(run):
    assert "Did you mean 'mdca'" in run("reproduce", "mcda", status=2)[1]
    assert "Did you mean 'svhn'" in run("reproduce", "mdca", "--only=svnh", status=2)[1]
