"""A network that was trained on flipped images predicts from each image and its mirror image."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from search_spaces.presets import preset_names, read_preset
from tests.helpers import miniatures as mini
from tests.helpers import tiny
from tests.helpers.commands import scored_probabilities
from tests.trainables.shipping.sweeps import ship
from trainables import load_bundle
from trainables.learners.network import Training
from trainables.networks.classifier import Classifier


def test_of_the_presets_that_flip_only_the_papers_do_not_mirror():
    trainings = {name: Training.parse(read_preset(name).get("training", {})) for name in preset_names()}
    assert {name for name, training in trainings.items() if training.mirror} == {"cifar10-small", "segmentation"}


def test_mirroring_changes_the_predictions_and_not_the_training():
    plain, mirrored = (tiny.finish(tiny.trainer(["adafocal"], epochs=2, mirror=mirror)) for mirror in (False, True))
    assert plain["history"] == mirrored["history"] and not torch.allclose(plain["val"], mirrored["val"])
    torch.testing.assert_close(plain["model"], mirrored["model"], rtol=0, atol=0)


def test_a_mask_is_mirrored_back():
    class Pixelwise(nn.Module):
        def forward(self, images):
            return images.permute(0, 3, 1, 2)

    images = torch.rand(2, 3, 4, 5)
    assert torch.equal(Classifier(nn.Identity(), Pixelwise(), None, mirrored=True)(images)[0], Pixelwise()(images))


@pytest.mark.usefixtures("without_ray")
def test_the_bundle_and_its_graph_give_the_scored_probabilities_for_an_image_and_its_mirror_image(run):
    images = mini.tinted("d.npz")
    folder = ship("--data=d.npz", "--preset=images", "--set=training.flip=true", calibrator="adats")
    scored = scored_probabilities(folder)
    bundle = load_bundle(folder / "best")
    run("export", "s/best", "--onnx=m.onnx")
    for own in (images, np.ascontiguousarray(images[:, :, ::-1])):
        assert np.abs(bundle.predict(own) - scored).max() < 1e-5
        assert np.abs(onnxruntime.InferenceSession("m.onnx").run(None, {"images": own})[0] - scored).max() < 1e-4
    assert len(bundle.decide(images, unfamiliar=True)) == len(images)
