"""A backbone's features are what its library computes for each input alone."""

import shutil
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch.nn.functional import normalize

from tests.helpers import checkpoints
from tests.helpers import miniatures as mini
from trainables import DataInfo, InputError, Network
from trainables.data.base import Data, Split
from trainables.data.texts import Pretrained
from trainables.networks.pretrained import IMAGENET, load_matching
from trainables.views.backbone import Backbone
from trainables.views.encoders import architecture_files, load_encoder
from trainables.views.extraction import Extractor
from trainables.views.features import FeatureStage

TEXTS = ["red", "tall green <pad> slow warm", "blue small quick red red green tall warm slow"]
assert_close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4)


def info(rows):
    own = {"mean": (0.0,) * 3, "std": (1.0,) * 3} if rows.ndim == 4 else {"kind": "texts", "padding_id": 1}
    return DataInfo(fingerprint="", classes=("a", "b"), class_counts=(1, 1), shape=rows.shape[1:], sizes={}, **own)


def fetched(folder, **settings):
    return Backbone(name=str(folder), precision="float32", **settings).fetched(print)


def encode(folder, rows, **settings):
    return Extractor(fetched(folder, **settings), info(rows), torch.device("cpu"))(rows)


def tokens(folder, texts=TEXTS):
    return Pretrained(str(folder), 16, fetched(folder).prefix)(texts)


def images(side=16):
    return torch.from_numpy(mini.pixels(3, side, side, 3))


def processed(folder, rows):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return processor([Image.fromarray(row) for row in rows.numpy()], return_tensors="pt")["pixel_values"]


def first_and_mean(states, leading=1):
    return torch.cat([states[:, 0], states[:, leading:].mean(1)], 1)


def unmasked(model, pixels):
    model.config.mask_ratio = 0.0
    return first_and_mean(model(pixels).last_hidden_state)


POOLED = {
    "vit": lambda model, pixels: first_and_mean(model.vit(pixels).last_hidden_state),
    "registers": lambda model, pixels: first_and_mean(model(pixels).last_hidden_state, 5),
    "siglip": lambda model, pixels: model.vision_model(pixels).pooler_output,
    "swin": lambda model, pixels: model(pixels).pooler_output,
    "mobilevit": lambda model, pixels: model(pixels).pooler_output,
    "mae": unmasked,
}


@pytest.mark.parametrize("family", POOLED)
def test_images_get_the_librarys_processor_and_pooling(tmp_path, family):
    model = checkpoints.save(family, tmp_path)
    rows = images(32 if family == "mobilevit" else 16)
    features = encode(tmp_path, rows)
    assert_close(features, POOLED[family](model, processed(tmp_path, rows)))
    assert torch.equal(features, encode(tmp_path, rows))


@pytest.mark.slow
@pytest.mark.parametrize("name, last", [("squeezenet1_1", "classifier.1"), ("googlenet", "fc")])
@torch.no_grad()
def test_a_torchvision_backbone_is_the_published_network_without_its_head(tmp_path, monkeypatch, name, last):
    """The published file is stood in for by a new network's. A bundle needs no such file."""
    from torchvision import models

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    file = tmp_path / "hub/checkpoints" / models.get_model_weights(name).DEFAULT.url.rpartition("/")[2]
    file.parent.mkdir(parents=True)
    torch.save(models.get_model(name, **({"init_weights": False} if name == "googlenet" else {})).state_dict(), file)
    published = models.get_model(name, weights="DEFAULT").eval()
    published.set_submodule(last, torch.nn.Identity())
    rows = images(32)
    pixels = rows.permute(0, 3, 1, 2) / 255
    expected = published(((rows / 255 - torch.tensor(IMAGENET[0])) / torch.tensor(IMAGENET[1])).permute(0, 3, 1, 2))

    backbone = fetched(name, image_size=32)
    encoder = load_encoder(backbone, info(rows))
    file.unlink()
    shipped = load_encoder(backbone, info(rows), tmp_path)
    shipped.load_state_dict(encoder.state_dict())
    assert_close(encoder(pixels) / expected.max(), expected / expected.max())  # a new network's are tiny
    assert torch.equal(shipped(pixels), encoder(pixels)) and not file.exists()


def test_plain_treats_every_network_alike(tmp_path):
    model = checkpoints.save("siglip", tmp_path)
    rows = images()
    pixels = (rows / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    states = model.vision_model(pixels.permute(0, 3, 1, 2)).last_hidden_state
    assert_close(encode(tmp_path, rows, processor="plain", pooling="plain", image_size=16), first_and_mean(states))


def test_a_whole_network_gets_its_processor_too_and_keeps_it_in_a_bundle(tmp_path):
    model = checkpoints.save("mobilevit", tmp_path / "model")
    rows = images(32)
    family = Network.named("huggingface")(checkpoint=str(tmp_path / "model"))
    network = family.build(info(rows)).eval()
    expected = network[1].model.classifier(model(processed(tmp_path / "model", rows)).pooler_output)
    family.save_architecture(info(rows), tmp_path)
    shipped = family.rebuild(info(rows), tmp_path).eval()
    shipped.load_state_dict(network.state_dict())
    assert_close(shipped(rows.permute(0, 3, 1, 2) / 255), expected)


@pytest.mark.parametrize(
    "family, config, pool",
    [
        ("bert", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ("bert", {"pooling_mode": ["max", "mean"]}, lambda states: torch.cat([states.amax(0), states.mean(0)])),
        ("bert", {"pooling_mode": "mean_sqrt_len_tokens"}, lambda states: states.sum(0) / len(states) ** 0.5),
        (
            "bert",
            {"pooling_mode": "weightedmean"},
            lambda states: torch.from_numpy(np.average(states, 0, range(1, len(states) + 1))).float(),
        ),
        ("qwen", {"pooling_mode_lasttoken": True}, lambda states: states[-1]),
    ],
)
@torch.no_grad()
def test_texts_get_the_pooling_of_sentence_transformers(tmp_path, family, config, pool):
    model = checkpoints.save(family, tmp_path).base_model
    checkpoints.add_modules(tmp_path, Pooling=config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    alone = [model(torch.tensor([tokenizer(text)["input_ids"]])).last_hidden_state[0] for text in TEXTS]
    assert_close(encode(tmp_path, tokens(tmp_path)), torch.stack([pool(states) for states in alone]))


@pytest.mark.slow
def test_a_prompt_and_the_layers_after_the_pooling_reach_a_bundle(tmp_path):
    folder = tmp_path / "model"
    model = checkpoints.save("bert", folder).base_model
    dense = {"in_features": 8, "out_features": 3, "activation_function": "torch.nn.modules.activation.Tanh"}
    checkpoints.add_modules(folder, Pooling={"include_prompt": False}, Dense=dense, Normalize={})
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"q": "warm "}, "default_prompt_name": "q"}')
    layer = torch.nn.ModuleDict({"linear": torch.nn.Linear(8, 3)})
    save_file(layer.state_dict(), folder / "2_Dense/model.safetensors")
    rows = tokens(folder, ["red blue"])
    assert rows[0, :5].tolist() == [2, 11, 4, 6, 3]
    expected = normalize(layer.linear(model(rows[:, :5]).last_hidden_state[:, 2:].mean(1)).tanh())

    backbone = fetched(folder)
    weights = load_encoder(backbone, info(rows)).state_dict()
    (tmp_path / "config.json").write_bytes(architecture_files(backbone)["config.json"])
    shutil.rmtree(folder)
    shipped = load_encoder(Backbone.model_validate_json(backbone.model_dump_json()), info(rows), tmp_path)
    shipped.load_state_dict(weights)
    assert_close(torch.export.export(shipped, (rows,)).module()(rows), expected)


def test_siglip_reads_texts_as_it_was_trained_to(tmp_path):
    model = checkpoints.save("siglip", tmp_path)
    rows = tokens(tmp_path)
    assert_close(encode(tmp_path, rows), model.text_model(rows.long()).pooler_output)


@pytest.mark.parametrize("family", ["bert", "convbert"])
def test_a_texts_features_do_not_depend_on_its_batch(tmp_path, family):
    checkpoints.save(family, tmp_path)
    rows = tokens(tmp_path)
    assert_close(torch.cat([encode(tmp_path, row) for row in rows.split(1)]), encode(tmp_path, rows))


def test_a_network_that_is_random_even_in_eval_mode_is_refused(tmp_path, monkeypatch):
    checkpoints.save("swin", tmp_path)
    monkeypatch.setattr(torch.nn.LayerNorm, "forward", lambda _, states: states + torch.rand_like(states))
    data = Data(info(rows := images()), {"train": Split(rows, torch.zeros(3))})
    with pytest.raises(InputError, match="other features in each call"):
        FeatureStage.checked(fetched(tmp_path), data, False, 0)


@pytest.mark.parametrize(
    "family, change",
    [
        ("swin", lambda weights: {f"backbone.{name}": value for name, value in weights.items()}),
        ("bert", lambda weights: {name: value for name, value in weights.items() if "query.weight" not in name}),
        (
            "bert",
            lambda weights: {name: value[:4] if "query.bias" in name else value for name, value in weights.items()},
        ),
        ("mobilevit", lambda weights: {name: value for name, value in weights.items() if "running" not in name}),
    ],
)
def test_missing_weights_are_refused(tmp_path, family, change):
    checkpoints.save(family, tmp_path)
    checkpoints.rewrite_weights(tmp_path, change)
    rows = tokens(tmp_path) if family == "bert" else images(32)
    with pytest.raises(InputError, match="weights are missing"):
        encode(tmp_path, rows)
    with pytest.raises(InputError, match="weights are missing"):
        Network.named("huggingface")(checkpoint=str(tmp_path)).build(info(rows))


def test_of_a_file_of_weights_only_the_head_may_be_missing():
    def network(classes):
        return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), torch.nn.BatchNorm2d(4), torch.nn.Linear(4, classes))

    weights = network(10).state_dict()
    load_matching(model := network(2), weights, "file")
    assert torch.equal(model[0].weight, weights["0.weight"])
    for lost in ("0.weight", "1.running_mean"):
        with pytest.raises(InputError, match=f"missing 1 tensor, such as {lost}"):
            load_matching(network(2), {name: value for name, value in weights.items() if name != lost}, "file")


def test_a_folder_without_its_tokenizer_processor_or_pooling_is_refused(tmp_path):
    checkpoints.save("swin", tmp_path / "images")
    (tmp_path / "images/preprocessor_config.json").unlink()
    with pytest.raises(InputError, match="has no image processor"):
        encode(tmp_path / "images", images())

    checkpoints.save("bert", tmp_path)
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="there is no vocabulary"):
        Pretrained(str(tmp_path), 16)

    checkpoints.add_modules(tmp_path, Pooling={})
    shutil.rmtree(tmp_path / "1_Pooling")
    with pytest.raises(InputError, match="says how the model pools"):
        fetched(tmp_path)
