import pytest
import torch

from trainables.augmentations.base import OPERATIONS, Augmentation, change_each
from trainables.data import corruptions
from trainables.metrics.names import GENERATED_SPLITS, shift_groups
from trainables.support.seeding import generator

STRENGTHS = torch.linspace(-1, 1, 8)


def is_of_a_test_kind(change):
    """Grey squares on a 3-bit grid, all under a half: noise, blur, contrast and brightness each make new values."""
    board = (torch.arange(16)[:, None] // 4 + torch.arange(16) // 4) % 2
    images = (board / 3).expand(8, 3, 16, 16)
    changed = change(images)
    return any(len(image.unique()) > 2 or image.min() != 0 or abs(image.max() - 1 / 3) > 0.1 for image in changed)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_no_operation_is_of_a_kind_that_a_generated_shift_uses(operation):
    assert not is_of_a_test_kind(lambda images: operation(images, STRENGTHS))


@pytest.mark.parametrize("kind", corruptions.TEST_KINDS)
def test_that_check_knows_each_kind(kind):
    assert is_of_a_test_kind(lambda images: kind(images, generator(0)))


@pytest.mark.parametrize("kind", corruptions.VALIDATION_KINDS["related"])
def test_val_shift_makes_new_values_too_so_no_operation_is_of_its_kinds(kind):
    assert is_of_a_test_kind(lambda images: kind(images, generator(0)))


def test_real_sites_stand_apart_from_generated_shifts():
    generated = [f"shift/{kind.__name__}" for kind in corruptions.TEST_KINDS]
    assert tuple(generated) == GENERATED_SPLITS
    assert shift_groups(["test", *generated]) == {"shift": generated}
    assert shift_groups(["shift/oslo", *generated]) == {"shift": ["shift/oslo"], "generated": generated}
    assert shift_groups(["shift/oslo", "shift/blur"]) == {"shift": ["shift/oslo", "shift/blur"]}


def test_each_image_comes_back_in_its_place():
    images = torch.arange(20.0).view(20, 1, 1, 1)
    changed = images.clone()
    change_each(changed, [lambda x, s: x + 100, lambda x, s: x + 200], 1, generator(0))
    assert torch.equal(changed % 100, images) and set((changed // 100).flatten().tolist()) == {1, 2}


@pytest.mark.parametrize("name", Augmentation.registered())
@pytest.mark.parametrize("shape", [(33, 12, 9, 3), (1, 8, 8, 1)])
def test_a_batch_keeps_its_form_and_follows_the_seed(name, shape):
    images = torch.randint(256, shape, generator=generator(0), dtype=torch.uint8)
    before = images.clone()
    first, again, other = (Augmentation.named(name)()(images, generator(seed)) for seed in (1, 1, 2))
    assert (first.shape, first.dtype) == (images.shape, images.dtype) and torch.equal(images, before)
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("name", Augmentation.registered())
def test_no_value_is_read_back_from_the_device(name):
    images = torch.empty(16, 8, 8, 3, dtype=torch.uint8, device="meta")
    assert Augmentation.named(name)()(images, generator(0)).is_meta
