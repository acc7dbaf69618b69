import pytest
import torch

from trainables import Split
from trainables.learners.network import Training
from trainables.learners.training.batches import crop, flip, shard, training_steps

CPU = torch.device("cpu")


@pytest.mark.parametrize("n", [2, 8, 9, 17, 30])
def test_an_epoch_uses_each_example_once_and_has_no_batch_of_one(n):
    split = Split(torch.arange(n).float()[:, None], torch.arange(n))
    steps = list(training_steps(split, Training(batch_size=8), seed=0, epoch=0, device=CPU))
    assert sorted(torch.cat([step.labels for step in steps]).tolist()) == list(range(n))
    assert all(len(step.labels) > 1 and torch.equal(step.inputs[:, 0].long(), step.labels) for step in steps)


def test_batches_follow_from_the_seed_and_the_epoch():
    split = Split(torch.randint(256, (20, 6, 6, 3), dtype=torch.uint8), torch.arange(20))

    def first(seed, epoch):
        return next(training_steps(split, Training(flip=True, crop_padding=2), seed, epoch, CPU)).inputs

    assert torch.equal(first(0, 3), first(0, 3))
    assert not torch.equal(first(0, 3), first(0, 4)) and not torch.equal(first(0, 3), first(1, 3))


@pytest.mark.parametrize("size, workers", [(8, 2), (9, 2), (13, 3), (21, 4)])
def test_shards_keep_the_pairs_that_rankmixup_mixes(size, workers):
    def pairs(rows):
        half = len(rows) // 2
        return list(zip(rows[:half].tolist(), rows[len(rows) - half :].tolist(), strict=True))

    batch = torch.randperm(size)
    shards = shard(batch, workers)
    assert sorted(torch.cat(shards).tolist()) == list(range(size))
    assert [pair for rows in shards for pair in pairs(rows)] == pairs(batch)


def test_a_batched_crop_equals_cropping_one_by_one():
    images = torch.randint(256, (9, 5, 7, 3), dtype=torch.uint8)
    offsets = torch.randint(5, (9, 2))
    padded = torch.nn.functional.pad(images, (0, 0, 2, 2, 2, 2))
    expected = [image[y : y + 5, x : x + 7] for image, (y, x) in zip(padded, offsets, strict=True)]
    assert torch.equal(crop(images, offsets, 2), torch.stack(expected))


@pytest.mark.parametrize("corner", [0, 4])
def test_a_crop_reaches_both_corners(corner):
    images = torch.randint(1, 256, (3, 5, 7, 1), dtype=torch.uint8)
    padded = torch.nn.functional.pad(images, (0, 0, 2, 2, 2, 2))
    assert torch.equal(crop(images, torch.full((3, 2), corner), 2), padded[:, corner : corner + 5, corner : corner + 7])


def test_only_the_chosen_images_are_flipped():
    images = torch.randint(256, (3, 2, 4, 3), dtype=torch.uint8)
    expected = torch.stack([images[0], images[1].flip(1), images[2]])
    assert torch.equal(flip(images, torch.tensor([False, True, False])), expected)


@pytest.mark.parametrize("n, sizes", [(130, [130]), (143, [143]), (144, [128, 16])])
def test_a_small_last_batch_joins_the_one_before(n, sizes):
    split = Split(torch.zeros(n, 1), torch.arange(n))
    assert [len(step.labels) for step in training_steps(split, Training(), 0, 0, CPU)] == sizes
