"""From the check before training, through a trial, to what a bundle loads."""

import linecache
import re

import numpy as np
import pytest
import torch
from torch import nn

from orchestrator.run.preflight import examined
from tests.helpers import ordinary
from trainables import InputError
from trainables.criterion.recipe import NO_LOSSES
from trainables.data.base import Data, Split
from trainables.data.info import DataInfo
from trainables.learners.network import NetworkLearner, Training
from trainables.learners.training.trainer import Trainer
from trainables.networks.base import rebuild_network
from trainables.networks.classifier import Classifier
from trainables.networks.custom.habits import obstacle_to_export
from trainables.parts.part import Part
from trainables.parts.plugins import OwnCode
from trainables.support.tensor_files import from_bytes, to_bytes

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")]

Y = torch.arange(33) % 3
X = torch.randn(33, 5, 4, generator=torch.Generator().manual_seed(0))
INFO = DataInfo(fingerprint="", kind="features", classes=tuple("abc"), class_counts=(11,) * 3, shape=(5, 4), sizes={})
DATA = Data(INFO, {"train": Split(X, Y), "val": Split(X, Y)})
AS_GRAPH = "Len Int Squeezed ZeroState RandomState AlwaysDropping Sampling RandomProjection WeightNormed Lazy"
AS_CODE = "Sequential Looping LoopingHead Chunked Checking Branching Rescaling Packed WithNumPy WarmingUp Elaborate"


def setup_of(build):
    OwnCode.of({"model": build}).load()
    return examined(Part(name="python", options={"function": "build"}), DATA)


def typed(text, file, **names):
    """The `build` that a script with this text defines."""
    file.write_text(text)
    scope = {"__name__": "__main__", "torch": torch, "nn": nn, **names}
    exec(compile(text, str(file), "exec"), scope)
    return scope["build"]


def shipped(setup, folder, weights=None):
    for name, content in setup.architecture.items():
        (folder / name).write_bytes(content)
    network = rebuild_network(setup.model, INFO, folder).eval()
    if weights:
        network.load_state_dict(from_bytes(to_bytes(weights)))
    return network


@pytest.mark.parametrize("name", [*AS_GRAPH.split(), *AS_CODE.split()])
def test_what_ships_gives_the_scored_logits_in_any_batch(name, tmp_path, capsys):
    setup = setup_of(getattr(ordinary, name))
    assert (
        ("network.py" in setup.architecture)
        == ("trust_plugins" in capsys.readouterr().err)
        == (name in AS_CODE.split())
    )
    assert (setup.anatomy.head is None) == (name in ("LoopingHead", "Packed"))
    assert setup.model.habits.mixes_rows == (name in ("Sequential", "Branching", "Rescaling"))
    learner = NetworkLearner(model=setup.model, recipe=NO_LOSSES, training=Training(epochs=1, batch_size=16))
    trainer = Trainer(learner, DATA, 3, torch.device("cpu"))
    trainer.run_epoch()
    scored = trainer.predict("val", with_features=setup.anatomy.head is not None)
    classifier = Classifier(nn.Identity(), shipped(setup, tmp_path, trainer.model.state_dict()), setup.anatomy.head)
    with torch.no_grad():
        for size in (1, 2, 7, 34):
            logits, features = zip(*map(classifier, torch.cat([X, X[:1] + 1000]).split(size)), strict=True)
            torch.testing.assert_close(torch.cat(logits)[:-1], scored.logits, atol=1e-4, rtol=1e-4)
            if setup.anatomy.head:
                torch.testing.assert_close(torch.cat(features)[:-1], scored.features, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "name, line",
    [("Looping", "for row in x"), ("Branching", "if x.mean() > 0.2:"), ("WithNumPy", "x.detach().cpu().numpy()")],
)
def test_a_step_that_needs_a_graph_names_the_line(name, line, tmp_path):
    reason = obstacle_to_export(shipped(setup_of(getattr(ordinary, name)), tmp_path), (X[:3],))
    number = int(re.search(r"at ordinary\.py, line (\d+)", reason)[1])
    assert line in linecache.getline(ordinary.__file__, number) and line in reason


SCRIPT = """
from argparse import Namespace

def scaled(x):
    return x * SCALE

class Net(nn.Linear):
    def __init__(self):
        super().__init__(SECRET.size * 10, 3)
        self.arguments = Namespace(data=SECRET[0], offset=1)

    def fit(self):
        return SECRET

    def forward(self, x):
        x = x + 1 if self.training else x + self.arguments.offset / SECRET.shape[0]
        return super().forward(scaled({rows}))

def build(info):
    return Net()
"""


@pytest.mark.parametrize("rows", ["x.view(len(x), -1)", "torch.stack([row.flatten() for row in x])"])
def test_a_key_follows_the_code_and_not_its_place(rows, tmp_path):
    def key(text, file="a.py", scale=2):
        return setup_of(typed(text.format(rows=rows), tmp_path / file, SCALE=scale, SECRET=np.ones(2))).model.source

    first = key(SCRIPT)
    assert key("# a remark\n" + SCRIPT, "b.py") == first
    assert first not in (key(SCRIPT, scale=3), key(SCRIPT.replace("x + 1", "x + 2"), "c.py"))


@pytest.mark.parametrize("has_text", [True, False])
def test_shipped_code_holds_neither_the_scripts_data_nor_its_path(has_text, tmp_path):
    text = SCRIPT.format(rows="torch.stack([row.flatten() for row in x])")
    build = typed(text, tmp_path / "script.py", SCALE=2, SECRET=np.array(["ann@example.org", "bob@example.org"]))
    if not has_text:
        (tmp_path / "script.py").write_text(text.replace("SCALE", "7").replace("row.flatten()", "row"))
    setup = setup_of(build)
    code = setup.architecture["network.py"].decode()
    assert "ann@" not in code and "a\\x00\\x00\\x00n" not in code and str(tmp_path) not in code
    assert ("return x * SCALE" in code) == has_text
    original = build(INFO).eval()
    assert torch.equal(shipped(setup, tmp_path, original.state_dict())(X), original(X))


class KeepingInfo(ordinary.Looping):
    def __init__(self, info):
        super().__init__(info)
        self.info = info

    def forward(self, x):
        return super().forward(x) / len(self.info.classes)


def test_shipped_code_imports_only_the_supported_names_of_peacock(tmp_path):
    setup = setup_of(KeepingInfo)
    assert re.findall(r"from (trainables\S*) import (\w+)", setup.architecture["network.py"].decode()) == [
        ("trainables", "DataInfo")
    ]
    original = KeepingInfo(INFO).eval()
    assert torch.equal(shipped(setup, tmp_path, original.state_dict())(X), original(X))


class Shuffling(ordinary.Plain):
    def hidden(self, x):
        return super().hidden(x[:, np.random.permutation(5)])


class Misshapen(ordinary.Plain):
    def hidden(self, x):
        return self.body(x.view(2, 20))


@pytest.mark.parametrize(
    "network, message", [(Shuffling, "two answers for one input"), (Misshapen, r"line \d+ \(`return self.body\(x.view")]
)
def test_a_network_that_cannot_predict_is_refused_before_training(network, message):
    with pytest.raises(InputError, match=message):
        setup_of(network)
