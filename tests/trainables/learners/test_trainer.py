import copy
import os
import subprocess
import sys

import pytest
import torch

from tests.helpers import tiny, warm
from trainables import evaluate
from trainables.criterion.recipe import PEACOCK
from trainables.errors import Diverged
from trainables.learners.network import Training

EXACT = {"rtol": 0, "atol": 0}


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_checkpoint_holds_all_state(optimizer):
    whole, first, second = (tiny.trainer(PEACOCK, model={"widths": [4]}, optimizer=optimizer) for _ in range(3))
    for _ in range(2):
        first.run_epoch().pop("seconds")
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    torch.testing.assert_close(tiny.finish(second), tiny.finish(whole), **EXACT)


def test_methods_share_initial_weights_and_batches_within_a_seed():
    plain = tiny.trainer([])
    peacock = tiny.trainer(PEACOCK)
    other = tiny.trainer([], seed=1)
    torch.testing.assert_close(plain.model.state_dict(), peacock.model.state_dict(), **EXACT)
    assert torch.equal(next(plain.steps()).inputs, next(peacock.steps()).inputs)
    assert not torch.equal(plain.model[0].weight, other.model[0].weight)


def test_divergence_is_named():
    with pytest.raises(Diverged, match=r"training\.lr"):
        tiny.finish(tiny.trainer(["acls"], lr=1e20))


def test_schedules():
    steps = Training(lr=1, epochs=4, schedule="steps", milestones=(1, 3))
    assert [steps.lr_share(epoch) for epoch in range(4)] == pytest.approx([1, 0.1, 0.1, 0.01])
    assert [Training(lr=1, epochs=2).lr_share(epoch) for epoch in range(2)] == pytest.approx([1, 0.5])


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ddp")
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"} | warm.variables()
    workers = [subprocess.Popen([sys.executable, tiny.__file__, folder, str(rank)], env=env) for rank in range(2)]
    try:
        assert [worker.wait(180) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.slow
@pytest.mark.parametrize("name", tiny.SCENARIOS | tiny.WORKER_DEPENDENT)
def test_workers_agree_with_each_other(two_workers, name):
    torch.testing.assert_close(two_workers[0][name], two_workers[1][name], **EXACT)


@pytest.mark.parametrize("name", tiny.SCENARIOS)
def test_two_workers_match_one(two_workers, name):
    """Parameters, loss weights, gammas and validation metrics, from exactly 21 predictions."""
    alone = tiny.finish(tiny.trainer(**tiny.SCENARIOS[name]))
    assert len(alone["val"]) == 21 and any(key.startswith("weight/") for key in alone["history"][0])
    torch.testing.assert_close(two_workers[0][name], alone, rtol=1e-4, atol=2e-5)


def test_the_best_epochs_weights_can_be_kept_across_a_resume():
    first, second = (tiny.trainer([], keep="best_accuracy", epochs=8, lr=0.3) for _ in range(2))
    for _ in range(7):
        first.run_epoch()
    second.load_state_dict(first.state_dict())
    second.run_epoch()
    best = max(second.history, key=lambda row: row["val/accuracy"])
    val = second.predict("val")
    assert best["epoch"] < 8 and evaluate(val.logits, val.labels)["nll"] == best["val/nll"]


def test_micro_batches_add_up_to_the_batch():
    whole, in_parts = (tiny.finish(tiny.trainer(["cpc"], batch_size=16, micro_batch=size)) for size in (None, 5))
    torch.testing.assert_close(in_parts["model"], whole["model"])
    assert max(len(step.labels) for step in tiny.trainer([], batch_size=16, micro_batch=5).steps()) <= 5
