import pytest
import torch
from torch import nn

from search_spaces.guessing import guess_preset
from tests.helpers import miniatures as mini
from tests.helpers.reading import load
from trainables import InputError, PeacockLoss, Split
from trainables.learners.network import Training
from trainables.learners.training.batches import training_steps

COMPONENTS = ["adafocal", "dual", "maxent", "cpc", "acls", "mdca"]


def test_each_labelled_pixel_is_a_sample():
    logits = torch.randn(2, 5, 3, 4)
    masks = torch.randint(-1, 5, (2, 3, 4))
    pixelwise = PeacockLoss([1] * 5, COMPONENTS)(nn.Identity(), logits, masks)
    flat = PeacockLoss([1] * 5, COMPONENTS)(nn.Identity(), logits.permute(0, 2, 3, 1)[masks >= 0], masks[masks >= 0])
    assert pixelwise == flat


def test_no_labelled_pixel_gives_a_zero_loss_that_can_be_differentiated():
    logits = torch.randn(2, 5, 3, 4, requires_grad=True)
    loss = PeacockLoss([1] * 5, COMPONENTS)(nn.Identity(), logits, torch.full((2, 3, 4), -1))
    assert loss == 0 and not torch.autograd.grad(loss, logits)[0].any()


def test_masks_flip_with_their_images():
    images = torch.randint(5, (16, 4, 6, 1), dtype=torch.uint8)
    step = next(training_steps(Split(images, images[..., 0].short()), Training(flip=True), 0, 0, torch.device("cpu")))
    assert torch.equal(step.inputs[..., 0].long(), step.labels)


def test_the_ignore_index_is_left_out_of_scores_and_priors(tmp_path):
    mini.masks(tmp_path, void=5)
    assert guess_preset({"path": tmp_path}).best == "segmentation"
    info = load("masks", path=tmp_path, ignore_index=5).info
    assert len(info.classes) == 5 and sum(info.class_counts) == info.rows("test") == 4 * 24 * 48
    with pytest.raises(InputError, match="hold the value 5"):
        load("masks", path=tmp_path, classes=list("abcde"))


@pytest.mark.parametrize("flag, name", [("--methods=peacock", "rankmixup"), ("--calibrators=adats", "adats")])
def test_unsupported_methods_are_refused_before_training(run, tmp_path, flag, name):
    mini.masks(tmp_path / "data")
    assert f"does not support {name}" in run("sweep", "baselines", "--data=data", flag, status=2)[1]
