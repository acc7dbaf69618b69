import io
from functools import partial

import numpy as np
import pytest
import torch
from torch import optim
from torch.optim import lr_scheduler as lrs

from orchestrator.api.own_optimizer import own_training
from tests.helpers import tiny
from trainables.errors import InputError
from trainables.learners.network import Training
from trainables.learners.training.optimising import rehearse
from trainables.learners.training.pack import Pack, pack_kind
from trainables.parts.plugins import OwnCode

EXACT = {"rtol": 0, "atol": 0}
BATCHES = 6


def rmsprop(parameters):
    return optim.RMSprop(parameters, lr=0.01, momentum=0.5)


class Halving:
    """It has no `state_dict`, and could not be saved."""

    def __init__(self, optimizer):
        self.groups, self.rule = optimizer.param_groups, lambda lr: lr / 2

    def step(self):
        self.groups[0]["lr"] = self.rule(self.groups[0]["lr"])


SCHEDULERS = {
    "steps": (lambda own: lrs.MultiStepLR(own, [1, 3]), "epoch"),
    "numpy": (lambda own: lrs.LambdaLR(own, lambda epoch: np.cos(epoch / 3)), "epoch"),
    "unsaveable": (Halving, "epoch"),
    "plateau": (lambda own: lrs.ReduceLROnPlateau(own, patience=0, threshold=0.5), "nll"),
    "one cycle": (lambda own: lrs.OneCycleLR(own, 0.02, total_steps=4 * BATCHES), "batch"),
    "counts steps": (lambda own, steps=4 * BATCHES: lrs.CosineAnnealingLR(own, steps), "batch"),
}


def trainer(optimizer=None, scheduler=None, **training):
    made, settings = own_training(optimizer, scheduler, {"training": training})
    OwnCode.of(made).load()
    return tiny.trainer([], **settings | training)


def scheduled(name):
    make, _ = SCHEDULERS[name]
    return trainer(rmsprop, (lambda own, steps: make(own, steps)) if name == "counts steps" else make)


@pytest.mark.parametrize("name", SCHEDULERS)
def test_it_trains_as_the_users_own_loop_does(name):
    make, each = SCHEDULERS[name]
    own = tiny.trainer([])
    optimizer = rmsprop(own.model.parameters())
    scheduler = make(optimizer)
    for _ in range(4):
        own.model.train()
        for step in own.steps():
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(own.model(own._normalise(step.inputs)), step.labels).backward()
            optimizer.step()
            if each == "batch":
                scheduler.step()
        own.history.append({})
        val = own.predict("val")
        if each != "batch":
            scheduler.step(*[torch.nn.functional.cross_entropy(val.logits, val.labels)] * (each == "nll"))
    found = tiny.finish(scheduled(name))
    assert len({row["lr"] for row in found["history"]}) > 1
    torch.testing.assert_close(found["model"], own.model.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_checkpoint_restores_any_scheduler(name):
    whole, first, second = (scheduled(name) for _ in range(3))
    for _ in range(2):
        first.run_epoch().pop("seconds")
    torch.save(first.state_dict(), saved := io.BytesIO())
    second.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    torch.testing.assert_close(tiny.finish(second), tiny.finish(whole), **EXACT)


def test_objects_classes_and_functions_of_the_network_train_alike():
    expected = tiny.finish(scheduled("one cycle"))["model"]
    built = rmsprop(torch.nn.Linear(1, 1).parameters())
    forms = [
        (built, SCHEDULERS["one cycle"][0](built)),
        (lambda model: rmsprop(model.parameters()), partial(lrs.OneCycleLR, max_lr=0.02)),
        (partial(optim.RMSprop, momentum=0.5), SCHEDULERS["one cycle"][0]),
    ]
    for form in forms:
        torch.testing.assert_close(tiny.finish(trainer(*form))["model"], expected, **EXACT)
    assert trainer(optim.RMSprop, lr=0.3).run_epoch()["lr"] == 0.3


@pytest.mark.parametrize("sized_for", [10, 100])
def test_a_cycle_is_stretched_over_the_batches_that_there_are(sized_for):
    made = trainer(rmsprop, lambda own: lrs.OneCycleLR(own, 0.02, total_steps=sized_for))
    rates = [row["lr"] for row in tiny.finish(made)["history"]]
    assert np.argmax(rates) == 1 and made._schedule.lr < 1e-3


def test_a_warm_up_and_one_cycle_are_pytorchs():
    optimizer = optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    cycle, expected = lrs.OneCycleLR(optimizer, 1, total_steps=40), []
    for _ in range(40):
        expected += cycle.get_last_lr()
        optimizer.step()
        cycle.step()
    training = Training(epochs=4, schedule="one-cycle")
    assert [training.lr_share(*divmod(step, 10), 10) for step in range(40)] == pytest.approx(expected)
    warm = Training(epochs=4, schedule="steps", milestones=(3,), warmup_epochs=1.5)
    assert [warm.lr_share(*divmod(step, 2), 2) for step in range(7)] == pytest.approx([1 / 3, 2 / 3, 1, 1, 1, 1, 0.1])


def test_a_pack_follows_the_same_cycle_and_takes_no_users_code():
    alone = tiny.trainer([], schedule="one-cycle", warmup_epochs=1)
    pack = Pack([alone.learner], [0], alone.data, alone.device)
    for _ in range(4):
        pack.run_epoch()
    torch.testing.assert_close(pack.trainer(alone.learner, 0).model.state_dict(), tiny.finish(alone)["model"])
    assert pack_kind(alone.learner, alone.data.info) and not pack_kind(trainer(rmsprop).learner, alone.data.info)


def test_the_code_and_the_values_that_it_reads_are_the_identity():
    def made(lr, kind=optim.RMSprop):
        unseeded = np.random.default_rng()
        return trainer(lambda parameters: unseeded and kind(parameters, lr=lr)).learner

    assert made(0.1) == made(0.1) and len({made(0.1), made(0.2), made(0.1, optim.Adagrad)}) == 3
    assert (
        trainer(None, lambda own: lrs.StepLR(own, 1)).learner != trainer(None, lambda own: lrs.StepLR(own, 2)).learner
    )


OTHER = torch.nn.Linear(1, 1)


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"optimizer": lambda _: optim.SGD(OTHER.parameters())}, "ignores its argument"),
        ({"optimizer": lambda parameters: parameters}, "must return a torch optimiser"),
        ({"optimizer": 0.1}, "must be a PyTorch optimizer"),
        ({"optimizer": optim.LBFGS}, "stepped without arguments"),
        ({"optimizer": rmsprop, "lr": 0.1}, "training.lr would not reach"),
        ({"optimizer": optim.SGD([{"params": OTHER.weight}, {"params": OTHER.bias}])}, "groups cannot be carried"),
        ({"scheduler": lrs.StepLR}, "needs step_size"),
        ({"scheduler": lambda own: lrs.StepLR(own, 0)}, "raised ZeroDivisionError"),
        ({"scheduler": lambda own: lrs.StepLR(optim.SGD(OTHER.parameters()), 1)}, "the optimiser that it is given"),
        ({"scheduler": Halving, "warmup_epochs": 1}, "takes the place of training.warmup_epochs"),
    ],
)
def test_refused_before_training(keywords, message):
    training = {key: value for key, value in keywords.items() if key not in ("optimizer", "scheduler")}
    with pytest.raises(InputError, match=message):
        made, settings = own_training(keywords.get("optimizer"), keywords.get("scheduler"), {"training": training})
        OwnCode.of(made).load()
        rehearse(torch.nn.Linear(2, 2), Training(**settings), BATCHES)
