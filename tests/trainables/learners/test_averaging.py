import copy
import math

import torch

from tests.helpers import tiny

RECIPE = {"components": [], "model": {"widths": [4]}, "flip": False, "crop_padding": 0, "size": 48}


def test_the_last_weights_are_the_weighted_mean_of_every_step():
    plain = tiny.trainer(**RECIPE)
    course = []
    plain._optimizer.register_step_post_hook(lambda *_: course.append(next(plain.model.parameters()).detach().clone()))
    tiny.finish(plain)
    shares = torch.tensor([math.exp(5 * step / len(course)) for step in range(len(course))])
    averaged = tiny.trainer(**RECIPE, ema=True)
    tiny.finish(averaged)
    expected = torch.tensordot(shares / shares.sum(), torch.stack(course), 1)
    assert torch.allclose(next(averaged.model.parameters()), expected, atol=1e-5)
    assert not torch.allclose(course[-1], expected, atol=1e-4)


def test_batch_norm_has_the_statistics_of_the_averaged_weights_on_unaugmented_images():
    trainer = tiny.trainer(**RECIPE, ema=True, augmentation="trivialaugment")
    tiny.finish(trainer)
    (layer,) = (module for module in trainer.model.modules() if isinstance(module, torch.nn.BatchNorm2d))
    seen = []
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    trainer.predict("train")
    assert torch.allclose(layer.running_mean, torch.cat(seen).mean((0, 2, 3)), atol=1e-5)


def test_it_resumes_exactly():
    whole, first, second = (tiny.trainer(**RECIPE, ema=True, augmentation="augmix") for _ in range(3))
    first.run_epoch().pop("seconds")
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert torch.equal(tiny.finish(second)["val"], tiny.finish(whole)["val"])
