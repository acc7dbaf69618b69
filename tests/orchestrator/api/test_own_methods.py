import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import torch
from torch import nn, optim

import peacock
from orchestrator.api.own_methods import OwnMethods
from tests.helpers.commands import results, scored_probabilities, stamps
from tests.orchestrator.results.winners import record_winner, with_calibrator
from trainables import Calibrator, Range, Term
from trainables.parts import registry
from trainables.parts.plugins import OwnCode

Y = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 4)) + 2 * np.eye(4)[Y]
FOLDER = Path("sweeps/data")


@pytest.fixture(autouse=True)
def _a_registry_of_its_own(monkeypatch):
    registry.Method.registered()
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    monkeypatch.setattr("trainables.parts.plugins._DIGESTS", {})


def squared(power):
    def brier(logits, labels):
        return (logits.softmax(1) - nn.functional.one_hot(labels, 3)).abs().pow(power).sum(1)

    return brier


class LogitSize(Term):
    class Options(Term.Options):
        power: Annotated[float, Range(1, 3)] = 2

    def forward(self, batch):
        return batch.logits.abs().pow(self.options.power).mean()


class Scaling(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.scale = nn.Buffer(torch.ones(classes))

    def fit(self, logits, labels):
        self.scale /= logits.std(0)

    def forward(self, logits):
        return logits * self.scale


class Shrinking(Calibrator):
    class Options(Calibrator.Options):
        share: float = 0.5

    def fit(self, logits, labels, features=None):
        pass

    def forward(self, logits, features=None):
        return logits * self.options.share


class Forgetful(Scaling):
    factor = 1

    def fit(self, logits, labels):
        self.factor = 2

    def forward(self, logits):
        return logits * self.factor


def test_edited_code_trains_its_own_trials_again_and_no_others(sweep_here):
    def sweep(power=2, lr=0.01):
        methods = ["ce", squared(power), nn.CrossEntropyLoss(), LogitSize(torch.ones(3), power=1)]
        sweep_here(data=(X, Y), model="mlp", methods=methods, optimizer=lambda own: optim.RMSprop(own, lr))
        return stamps(FOLDER)

    first = sweep()
    nll = {
        row["method"]: float(row["nll"])
        for row in results(FOLDER)
        if (row["split"], row["calibrator"]) == ("val", "none")
    }
    assert nll.keys() == {"ce", "own-brier", "cross-entropy-loss", "logit-size"}
    assert nll["cross-entropy-loss"] == pytest.approx(nll["ce"], abs=1e-3) and len(set(nll.values())) >= 3
    assert sweep() == first
    assert first.items() < (second := sweep(power=3)).items() and len(second) == 5
    assert len(sweep(lr=0.02)) == 9


def test_a_calibrator_ships_as_source_that_needs_none_of_the_users_modules(sweep_here):
    keywords = {"data": (X, Y), "model": "mlp", "calibrators": [Scaling, Scaling(3), Shrinking(3, share=0.25)]}
    sweep_here(**keywords)
    nll = {row["calibrator"]: row["nll"] for row in results(FOLDER) if row["split"] == "val"}
    assert nll["scaling"] == nll["scaling-2"] and len({nll[name] for name in ("none", "scaling", "shrinking")}) == 3
    record_winner(FOLDER, with_calibrator("scaling-2"))
    probabilities = sweep_here(**keywords).bundle.predict(X)
    assert np.abs(scored_probabilities(FOLDER)[:, None] - probabilities).max(2).min(1).max() < 1e-5
    (shipped,) = (FOLDER / "best/plugins").iterdir()
    assert "logits.std(0)" in shipped.read_text() and "import tests" not in shipped.read_text().replace(
        "from", "import"
    )


def test_a_function_among_the_components_is_a_term():
    found = OwnMethods.among({"components": {"pull": squared(2), "dual": "dual"}, "methods": lambda logits, labels: 0})
    assert found.keywords == {"methods": ["own-lambda"], "components": ["pull", "dual"]}
    assert [issubclass(loss, Term) for loss in found.losses.values()] == [False, True]


@pytest.mark.quick
@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"methods": [lambda logits: 0]}, "called with logits and labels"),
        ({"methods": [nn.MSELoss()]}, "Your loss mseloss raised RuntimeError"),
        ({"calibrators": [np.mean]}, r"nn.Modules with fit\(logits, labels\)"),
        ({"calibrators": [Forgetful]}, "its state_dict lacks"),
    ],
)
def test_refused_before_training(sweep_here, keywords, message):
    with pytest.raises(peacock.InputError, match=message):
        sweep_here(data=(X, Y), model="mlp", **keywords)
    assert not Path("sweeps").exists()


def test_the_users_modules_travel_to_a_node_that_lacks_them(tmp_path, monkeypatch):
    (file := tmp_path / "my_training.py").write_text("def make(): return 'made'")
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("my_training")
    code = OwnCode.of({"optimizer": module.make}, [module])
    file.unlink()
    del sys.modules["my_training"]
    code.load()
    assert code.objects[0].value() == "made" and sys.modules.pop("my_training") is not module
