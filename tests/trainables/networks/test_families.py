"""One network of every family: it loads, trains, and is the same function after its batch norm is synchronised."""

import copy
import re

import pytest
import torch
from torch import nn
from torchvision import models

from trainables import DataInfo, Network
from trainables.support.distributed import synchronised

pytestmark = pytest.mark.slow
TORCHVISION = ["alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "googlenet", "inception_v3", "maxvit_t"]
TORCHVISION += ["mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small", "regnet_x_400mf", "resnet18", "shufflenet_v2_x0_5"]
TORCHVISION += ["squeezenet1_1", "swin_t", "vgg11", "vit_b_32"]
SIDES = {"inception_v3": 96, "maxvit_t": 224, "vit_b_32": 224}


def info(side=64):
    return DataInfo(
        fingerprint="",
        classes=("a", "b"),
        class_counts=(1, 1),
        shape=(side, side, 3),
        mean=(0.5,) * 3,
        std=(0.3,) * 3,
        sizes={},
    )


@torch.no_grad()
def assert_same_when_synchronised(model, side=64):
    images = torch.randn(2, 3, side, side)
    names = list(model.state_dict())
    torch.manual_seed(0)
    expected = model.train()(images)
    converted = synchronised(model)
    torch.manual_seed(0)
    torch.testing.assert_close(converted(images), expected)
    assert expected.shape[:2] == (2, 2) and list(converted.state_dict()) == names
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in converted.modules())


def test_every_torchvision_family_is_here():
    def family(name):
        return models.get_model_builder(name).__module__

    assert set(map(family, TORCHVISION)) == set(map(family, models.list_models(models)))


@pytest.mark.parametrize("name", TORCHVISION)
def test_a_pretrained_torchvision_network(name, monkeypatch):
    """The published file is stood in for by one with its tensors' names and shapes."""
    is_inception = name in ("googlenet", "inception_v3")
    with torch.device("meta" if name != "regnet_x_400mf" else "cpu"):
        published = models.get_model(name, **({"init_weights": False} if is_inception else {})).state_dict()
    for key, value in list(published.items()):
        del published[key]
        old_key = re.sub(r"(denselayer\d+\.\w+)([12])\.(?!num)", r"\1.\2.", key)
        published[old_key] = torch.tensor(0.001).to(value.dtype).expand(value.shape)
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: copy.copy(published))
    for drawing in ("kaiming_uniform_", "kaiming_normal_", "normal_", "trunc_normal_", "xavier_uniform_"):
        monkeypatch.setattr(nn.init, drawing, lambda tensor, *_, **__: nn.init.zeros_(tensor))  # for speed
    side = SIDES.get(name, 64)
    model = Network.named("torchvision")(architecture=name, pretrained=True).build(info(side))
    assert (next(model.parameters()) == 0.001).all()
    assert_same_when_synchronised(model, side)


@pytest.mark.parametrize(
    "family, options",
    [
        ("timm", {"architecture": "efficientnet_b0"}),
        ("timm", {"architecture": "regnetx_002"}),
        ("timm", {"architecture": "resnet10t"}),
        ("torchvision", {"architecture": "mobilenet_v3_small"}),
        ("segmentation", {}),
        ("cifar-resnet", {"depth": 20}),
        ("small-cnn", {}),
    ],
)
def test_a_new_network(family, options):
    assert_same_when_synchronised(Network.named(family)(**options).build(info()))


def test_a_users_own_kind_of_batch_norm_is_kept_with_a_warning():
    class Rectified(nn.BatchNorm2d):
        def forward(self, inputs):
            return super().forward(inputs).relu()

    with pytest.warns(UserWarning, match="Rectified cannot be synchronised"):
        assert synchronised(nn.Sequential(Rectified(3)))(torch.randn(2, 3, 4, 4)).min() == 0
