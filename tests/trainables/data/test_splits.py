import pytest
import torch

from tests.helpers.reading import load, rows
from trainables import Split
from trainables.data.corruptions import TEST_KINDS, VALIDATION_KINDS, corrupt
from trainables.data.splitting import Folds, carve
from trainables.support.seeding import generator

SIZES = {"calib": 0.1, "val": 0.2, "train": None}


@pytest.mark.parametrize("seed", range(15))
def test_splits_are_disjoint_complete_and_stratified(seed):
    counts = torch.randint(3, 200, (2 + seed,), generator=generator(seed))
    labels = torch.arange(len(counts)).repeat_interleave(counts)
    parts = carve(Split(labels, labels), SIZES, generator(seed))
    assert torch.cat(list(parts.values())).sort().values.tolist() == list(range(len(labels)))
    assert all(labels[part].bincount(minlength=len(counts)).min() >= 1 for part in parts.values())
    assert (labels[parts["val"]].bincount() - 0.2 * counts).abs().max() < 2


@pytest.mark.parametrize("seed", range(15))
def test_a_group_stays_within_one_split(seed):
    groups, labels = (torch.randint(n, (600,), generator=generator(seed, n)) for n in (60, 3))
    parts = carve(Split(labels, labels, groups), SIZES, generator(seed))
    assert sum(len(groups[part].unique()) for part in parts.values()) == len(groups.unique())
    assert sum(map(len, parts.values())) == 600 and 60 < len(parts["val"]) < 180


@pytest.mark.parametrize("count", [2, 3, 5])
def test_folds_hold_out_each_row_once_keep_groups_whole_and_share_out_a_rare_class(count):
    groups = torch.randint(61, (600,), generator=generator(count)) * 7
    labels = torch.where(groups < 7 * count, torch.arange(600) % 2 * 2, torch.arange(600) % 2)
    folds = Folds.deal(labels, groups, count, generator(0))
    assert torch.cat([held for _, held in folds]).sort().values.tolist() == list(range(600))
    for rest, held in folds:
        assert len(rest) + len(held) == 600 and not torch.isin(groups[held], groups[rest]).any()
        assert len(groups[held][labels[held] == 2].unique()) == 1
    assert len(groups[folds.rows(count - 1)].unique()) == 61 // count


@pytest.mark.parametrize("kind", dict.fromkeys(sum(VALIDATION_KINDS.values(), TEST_KINDS)))
@pytest.mark.parametrize("shape", [(8, 8, 1), (20, 31, 3)])
def test_a_corruption_changes_images_and_repeats(kind, shape):
    images = torch.randint(256, (5, *shape), dtype=torch.uint8, generator=generator(0))
    ((_, first),), ((_, second),) = (corrupt(images.__getitem__, 5, (kind,), generator(1)) for _ in range(2))
    assert first.shape == images.shape and torch.equal(first, second)
    assert all(not torch.equal(changed, clean) for changed, clean in zip(first, images, strict=True))


def test_val_shift_copies_val_with_kinds_that_no_test_split_uses():
    data = load("digits")
    assert all(set(TEST_KINDS).isdisjoint(kinds) for kinds in VALIDATION_KINDS.values())
    assert torch.equal(data.targets("val_shift"), data.targets("val"))
    assert torch.equal(rows(data, "shift/brightness"), (rows(data, "test") / 255 + 0.3).clamp(max=1).mul(255).round())


def test_other_corruptions_for_choosing_are_other_data_with_the_same_reported_shifts():
    related, assorted = load("digits"), load("digits", val_corruptions="assorted")
    assert related.info.fingerprint != assorted.info.fingerprint
    assert not torch.equal(rows(related, "val_shift"), rows(assorted, "val_shift"))
    assert torch.equal(rows(related, "shift/noise"), rows(assorted, "shift/noise"))
