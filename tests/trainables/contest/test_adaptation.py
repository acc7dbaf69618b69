"""The contest of adaptations, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from trainables.calibrators.adjustment import Adjustment
from trainables.calibrators.base import Predictions
from trainables.calibrators.site_head import Directions
from trainables.contest.adaptation import Outputs, choose_adaptation
from trainables.contest.cross_validation import Evidence
from trainables.support.seeding import generator

CLASSES = ("a", "b", "c")
MEANS = 2 * torch.eye(3, 8)


def site(count, seed, means=MEANS, shares=(1.0, 1.0, 1.0)):
    """The model is the best there is for `MEANS` and equal shares."""
    random = generator(seed)
    labels = torch.multinomial(torch.tensor(shares), count, True, generator=random)
    features = means[labels] + torch.randn(count, 8, generator=random)
    return Predictions(features @ MEANS.T, labels, features)


def chosen(labelled, unlabelled):
    choice = choose_adaptation(Evidence(CLASSES, labelled, None), Outputs(labelled, unlabelled), None, True)
    return choice, choice.chosen.shrunk(choice.share, choice.chosen.outputs, labelled.logits)


def ratio(seed, **change):
    """Of the NLL on new rows, after to before; and the choice."""
    _, model = chosen(site(35, seed, **change), site(300, seed + 1000, **change))
    new = site(3000, seed + 2000, **change)
    after, before = (float(cross_entropy(own.logits, new.labels)) for own in (model.applied(new), new))
    return after / before, model.name


@pytest.mark.slow
def test_a_model_that_is_right_already_comes_to_no_harm():
    ratios, names = zip(*map(ratio, range(25)), strict=True)
    assert np.mean(ratios) < 1.01 and names.count("current") >= 22


@pytest.mark.slow
def test_it_finds_classes_that_have_moved_and_frequencies_that_have_changed():
    moved = 0.3 * MEANS + 3 * torch.eye(3, 8).roll(4, 1)
    ratios, names = zip(*(ratio(seed, means=moved) for seed in range(4)), strict=True)
    assert max(ratios) < 0.4 and set(names) <= {"refitted", "self-trained"}
    ratios, names = zip(*(ratio(seed, means=MEANS - 2 * torch.eye(8)[0]) for seed in range(4)), strict=True)
    assert np.mean(ratios) < 0.6 and "reweighted" in names


def test_a_rows_own_label_has_no_part_in_its_prediction_and_the_unlabelled_have_no_labels():
    labelled, unlabelled = site(35, 0), site(100, 1)
    other = replace(labelled, labels=torch.cat([(labelled.labels[:1] + 1) % 3, labelled.labels[1:]]))
    first, _ = chosen(labelled, unlabelled)
    second, _ = chosen(other, replace(unlabelled, labels=unlabelled.labels.flip(0)))
    for one, two in zip(first.entries, second.entries, strict=True):
        assert torch.equal(one.held_out[0], two.held_out[0])
        assert one.name == "current" or not torch.equal(one.held_out, two.held_out)


def test_only_inputs_that_may_have_drifted_are_learnt_from():
    labelled = site(35, 0)
    given = Evidence(CLASSES, labelled, None), (outputs := Outputs(labelled, site(100, 1))), ("centred", outputs)
    moved, unmoved = ({entry.name for entry in choose_adaptation(*given, flag).entries} for flag in (True, False))
    assert moved - unmoved == {"centred", "self-trained"} and "refitted" in unmoved


def test_labels_of_one_class_change_nothing_and_features_that_never_vary_do_no_harm():
    labelled, unlabelled = site(35, 0, shares=(1.0, 0, 0)), site(100, 1)
    assert chosen(labelled, unlabelled)[1].name == "current"
    flat = [replace(own, features=torch.ones_like(own.features)) for own in (site(35, 0), unlabelled)]
    assert all(entry.held_out.isfinite().all() for entry in chosen(*flat)[0].entries)


def test_directions_do_not_depend_on_the_unit_of_a_large_feature():
    features = site(200, 0).features * torch.tensor([5.0, *[1] * 7])
    plain, scaled = (Directions.of(own) for own in (features, features * torch.tensor([1e4, *[1] * 7])))
    assert plain.shares == pytest.approx(scaled.shares, abs=1e-4)
    assert plain(features).var(0) == pytest.approx(1, abs=1e-3)


def test_matching_the_true_frequencies_is_the_bias_of_least_nll():
    rows = site(2000, 0, shares=(6.0, 3.0, 1.0))
    logits = rows.logits + torch.tensor([-3.0, 0, 2])
    adjustment = Adjustment.matching(logits, (rows.labels.bincount() / 2000).tolist())
    bias = torch.tensor(adjustment.bias, requires_grad=True)
    cross_entropy(logits + bias, rows.labels).backward()
    assert bias.grad.abs().max() < 1e-4 and cross_entropy(adjustment(logits), rows.labels) < 0.35
