import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

from search_spaces.presets import read_preset
from search_spaces.settings import Settings
from trainables import InputError, Network
from trainables.data.info import DataInfo

INFO = DataInfo(
    fingerprint="",
    classes=tuple("0123456789"),
    class_counts=(),
    shape=(32, 32, 3),
    mean=(0.5,) * 3,
    std=(0.2,) * 3,
    sizes={},
)


@pytest.mark.parametrize(
    "name, options, parameters",
    [
        ("cifar-resnet", {"depth": 20}, 269_722),
        ("cifar-resnet", {"depth": 56}, 853_018),
        ("torchvision", {"architecture": "resnet18"}, 11_173_962),
        ("torchvision", {"architecture": "resnet34", "small_stem": False}, 21_289_802),
    ],
)
def test_networks_have_their_known_sizes(name, options, parameters):
    model = Network.named(name)(**options).build(INFO)
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters
    assert model(torch.randn(2, 3, 32, 32)).shape == (2, 10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["torchvision", "timm"])
def test_local_weights_are_loaded_under_a_new_head_and_name_the_trial(tmp_path, name):
    section = {"name": name, "architecture": "resnet18", "weights": str(tmp_path / "w.safetensors")}
    sources = set()
    for _ in range(2):
        save_file(weights := resnet18().state_dict(), tmp_path / "w.safetensors")
        part = Settings.checked({"preset": "", **read_preset("digits"), "model": section}).model_part
        sources.add(part.source)
    assert len(sources) == 2
    assert torch.equal(Network.named(name)(**part.options).build(INFO)[1].conv1.weight, weights["conv1.weight"])
    with pytest.raises(InputError, match="does not fit"):
        Network.named(name)(**{**part.options, "architecture": "resnet34"}).build(INFO)


def test_a_hugging_face_image_classifier_gets_its_own_normalisation(tmp_path):
    from transformers import ResNetConfig, ResNetModel

    ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}')
    model = Network.named("huggingface")(checkpoint=str(tmp_path)).build(INFO)
    assert model(torch.randn(2, 3, 32, 32)).shape == (2, 10)
    torch.testing.assert_close(model[0](torch.ones(1, 3, 1, 1)), torch.full((1, 3, 1, 1), 0.7))
