"""What boosting, the forest and the embedded networks have in common."""

import pytest
import torch

from tests.trainables.learners.tables import BRIEF, cells, encoded, plain
from trainables import OneStepLearner
from trainables.learners.rivals.muon import orthogonalised
from trainables.learners.rivals.out_of_fold import Stopping, blend, recalibration

each = pytest.mark.parametrize("name", BRIEF)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


AWKWARD = {
    "nine rows": (noise(9, 2), torch.arange(9) // 5, 2),
    "one column": (noise(40, 1), torch.arange(40) % 2, 2),
    "only constants": (torch.ones(30, 3), torch.arange(30) % 3, 3),
    "only flags": ((noise(40, 3) > 0).float(), torch.arange(40) % 2, 2),
    "one row of a class": (noise(40, 3), (torch.arange(40) == 0).long(), 2),
    "one of a class and none of another": (noise(40, 3), torch.tensor([3] + [0, 1, 1] * 13), 4),
    "huge and tiny numbers": (noise(40, 2) * torch.tensor([1e30, 1e-30]), torch.arange(40) % 2, 2),
    "more columns than rows": (noise(24, 300), torch.arange(24) % 2, 2),
    "many classes": (noise(120, 3), torch.arange(120) % 30, 30),
}
"""In none do the rows say anything of the labels."""


def out_of_fold(table, models):
    logits = torch.empty(len(table.rows), len(table.info.classes))
    for model, (_, held) in zip(models, table.folds, strict=True):
        logits[held] = model(table.rows[held]).detach()
    return logits


@each
@pytest.mark.parametrize("case", AWKWARD)
def test_on_an_awkward_table_of_noise_it_is_out_of_fold_about_as_good_as_guessing(name, case):
    table = plain(*AWKWARD[case])
    model, by_fold = table.fit(name)
    assert model(table.new).isfinite().all()
    nll = torch.nn.functional.cross_entropy(out_of_fold(table, by_fold), table.labels)
    guessing = torch.special.entr(table.labels.bincount() / len(table.labels)).sum()
    assert 0.5 * guessing < nll < 1.15 * guessing + 0.15


@each
def test_it_learns_from_numbers_categories_and_gaps(name):
    table = encoded(400, classes=2)
    _, by_fold = table.fit(name)
    right = out_of_fold(table, by_fold).argmax(1) == table.labels
    doses = cells(400, 2)[0]["dose"].to_numpy()
    by_dose_alone = ((doses[:, None] > doses) == table.labels[:, None].numpy()).mean(0).max()
    assert right.float().mean() > by_dose_alone + 0.02


@each
def test_it_enters_unasked_on_tables_but_not_on_a_backbones_features(name):
    kind, info = OneStepLearner.named(name), encoded().info
    assert kind.suits(info) and 0 < kind.seconds(info) < kind.seconds(
        info.model_copy(update={"sizes": {"train": 9000}})
    )
    assert not kind.suits(info.model_copy(update={"from_table": False, "encoded": "texts"}))


def test_stopping_keeps_the_best_step_whatever_its_confidence():
    labels = (noise(200) > 0).long()
    right = torch.nn.functional.one_hot(labels).float()
    stopping = Stopping(labels, patience=2)
    steps = [right + 2 * noise(200, 2), 6 * (right + noise(200, 2)), right + 1.5 * noise(200, 2), noise(200, 2)]
    seen = [(stopping.improves(step, logits), stopping.is_over(step)) for step, logits in enumerate(steps, 1)]
    assert seen == [(True, False), (True, False), (False, False), (False, True)]
    assert torch.equal(stopping.best_logits, steps[1])


def test_a_blend_favours_the_better_model_and_is_not_certain_of_a_few_easy_rows():
    labels = torch.arange(200) % 2
    right = torch.nn.functional.one_hot(labels).float()
    (good, poor), _ = blend(right + noise(200, 2), noise(400, 2)[200:], labels)
    assert good > 4 * poor > 0
    assert sum(blend(right, right, labels)[0]) == pytest.approx(3)


def test_recalibration_finds_a_rare_classs_base_rate_and_leaves_equal_classes_alone():
    truth = torch.stack([torch.zeros(20_000), 2 * noise(20_000) - 4], 1)
    labels = torch.multinomial(truth.softmax(1), 1, generator=torch.Generator().manual_seed(1))[:, 0]
    factor, offsets = recalibration(2 * (truth + torch.tensor([0, 1])), labels)
    assert factor == pytest.approx(0.5, abs=0.03) and float(offsets.diff()) == pytest.approx(-1, abs=0.1)
    assert not recalibration(noise(90, 3), torch.arange(90) % 3)[1].abs().gt(1e-6).any()


def test_muon_evens_out_each_matrixs_singular_values():
    stack = noise(3, 20, 8) * torch.logspace(-3, 3, 3)[:, None, None]
    values = torch.linalg.svdvals(orthogonalised(stack))
    assert values.min() > 0.6 and values.max() < 1.25
