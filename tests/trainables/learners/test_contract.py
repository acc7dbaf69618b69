"""What every learner must do. One that is registered is picked up by its name."""

from dataclasses import replace

import pytest
import torch

from tests.helpers import ROOT
from tests.trainables.learners.tables import BRIEF
from trainables import DataInfo, Network, OneStepLearner, Split
from trainables.criterion.composition import compose
from trainables.criterion.recipe import PEACOCK
from trainables.data.base import Data
from trainables.learners.base import Named
from trainables.learners.network import NetworkLearner, Training
from trainables.learners.one_step import load_model
from trainables.parts.part import Part
from trainables.parts.plugins import Plugin
from trainables.support.tensor_files import from_bytes, to_bytes

Plugin.read(ROOT / "examples/neighbours.py").load()
LEARNERS = {
    name: Named(Part.of(kind, BRIEF.get(name, {})))
    for name, kind in OneStepLearner.registered().items()
    if "features" in kind.reads
}
LEARNERS["network"] = NetworkLearner(
    model=Part.of(Network.named("head"), {"widths": [16], "dropout": 0.1}),
    training=Training(epochs=4, batch_size=16, optimizer="adam", lr=0.05),
    recipe=compose(PEACOCK, "attention", {}),
)
LEARNERS["halves"] = LEARNERS["network"].on_halves()
pytestmark = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
CPU = torch.device("cpu")


def blobs(folds=0):
    """With folds, calib and val are the halves of train."""
    labels = torch.arange(90) % 3
    rows = 3 * torch.eye(4)[labels] + torch.randn(90, 4, generator=torch.Generator().manual_seed(0))
    places = {"train": (0, 48), "calib": (48, 60), "val": (60, 72), "test": (72, 90)}
    places |= {"calib": (0, 24), "val": (24, 48)} if folds else {}
    splits = {name: Split(rows[a:b], labels[a:b], torch.arange(a, b)) for name, (a, b) in places.items()}
    sizes = {name: len(split) for name, split in splits.items()}
    info = DataInfo(
        fingerprint="", kind="features", classes=("a", "b", "c"), class_counts=(16,) * 3, shape=(4,), sizes=sizes
    )
    return Data(info.model_copy(update={"folds": folds}), splits)


def fitted(learner, data):
    fitting = learner.start(data, 0, CPU)
    while not fitting.finished:
        fitting.run_epoch()
    return fitting


def test_it_learns_and_its_seed_decides_the_result(learner):
    first, second = (fitted(learner, blobs()) for _ in range(2))
    test = first.predict("test")
    assert (test.logits.argmax(1) == test.labels).float().mean() > 0.8
    assert torch.equal(test.logits, second.predict("test").logits)
    assert [row["epoch"] for row in first.history] == list(range(1, learner.epochs + 1))


def test_what_is_saved_predicts_what_was_scored_row_by_row(learner, tmp_path):
    data = blobs()
    fitting = fitted(learner, data)
    scored = fitting.predict("test").logits
    state = from_bytes(to_bytes(fitting.model.state_dict()))
    model = load_model(learner.model, state, data.info, tmp_path).eval()
    torch.testing.assert_close(torch.cat([model(row[None]) for row in data.splits["test"].inputs]), scored)
    (again := learner.start(data, 0, CPU)).restore(state)
    assert torch.equal(again.predict("test").logits, scored)


def test_test_labels_change_nothing(learner):
    data = blobs()
    test = data.splits["test"]
    other = replace(data, splits={**data.splits, "test": replace(test, labels=test.labels.roll(1))})
    assert torch.equal(*(fitted(learner, own).predict("test").logits for own in (data, other)))


def test_with_folds_a_row_is_predicted_by_a_fit_that_did_not_see_it(learner):
    data = blobs(folds=3)
    train = data.splits["train"]
    moved = train.inputs.clone()
    moved[30] = -moved[30]  # in train alone, so only a fit that saw it could notice
    other = replace(data, splits={**data.splits, "train": replace(train, inputs=moved)})
    if isinstance(learner, NetworkLearner):  # AdaFocal shares what it learns from calib among the folds
        learner = learner.changed(recipe=compose(["cpc"], "equal", {}))
    elif OneStepLearner.named(learner.part.name).fit_folds is not OneStepLearner.fit_folds:
        pytest.skip("it settles a few numbers on all folds, so only the next test can hold it to this")
    before, after = (fitted(learner, own).predict("val").logits for own in (data, other))
    assert torch.equal(before[30 - 24], after[30 - 24]) and not torch.equal(before, after)


def test_with_folds_labels_that_could_only_be_memorised_are_not_predicted(learner):
    data = blobs(folds=3)
    rows = torch.randn(90, 60, generator=torch.Generator().manual_seed(0))
    splits = {name: replace(split, inputs=rows[split.groups]) for name, split in data.splits.items()}
    fitting = fitted(learner, Data(data.info.model_copy(update={"shape": (60,)}), splits))
    right = [own.logits.argmax(1) == own.labels for own in map(fitting.predict, ("calib", "val"))]
    assert torch.cat(right).float().mean() < 0.55
