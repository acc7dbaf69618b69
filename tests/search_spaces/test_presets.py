"""Each preset trains and is scored on a miniature copy of its data set. Nothing is downloaded."""

import io
import pickle
import shutil
import sys
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch

from search_spaces.documents import read_document
from search_spaces.methods import Catalogue
from search_spaces.presets import preset_names, read_preset
from search_spaces.request import Request
from search_spaces.studies.base import Study
from tests.helpers import miniatures as mini
from tests.helpers import tiny
from tests.helpers.commands import results, scored_probabilities
from tests.helpers.reading import load, rows
from trainables import DataSource, InputError, Network, load_bundle
from trainables.contest.bootstrap import Resampling
from trainables.data.sources.cifar import Cifar10
from trainables.data.sources.published import Download
from trainables.shipping.inputs import Preprocessing

FOG = {f"shift/fog/{severity}" for severity in "12345"}
SCRATCH = "--set=model.pretrained=false"
SMALL = "--set=data.image_size=32"
STAND_IN = "--set=model={name: small-cnn, widths: [4]}"
"""In the place of a large network. Those of camelyon17 and pacs really train."""
PRESETS = {
    "cifar10": (mini.cifar_c, FOG, STAND_IN),
    "cifar100": (partial(mini.cifar_c, hundred=True), FOG, STAND_IN),
    "tiny-imagenet": (mini.tiny_imagenet, {"shift/fog/1", "shift/fog/2"}, STAND_IN),
    "camelyon17": (mini.camelyon17, {"shift/ood_test"}, "--set=data.image_size=9"),
    "iwildcam": (mini.iwildcam, {"shift/ood_test"}, SMALL, STAND_IN),
    "fmow": (mini.fmow, {"shift/ood_test"}, SMALL, STAND_IN),
    "amazon": (mini.amazon, {"shift/ood_test"}, "--set=model.checkpoint=roberta"),
    "civilcomments": (mini.civilcomments, set(), "--set=model.checkpoint=roberta"),
    "svhn": (mini.svhn, set()),
    "cifar100-resnet56": (partial(mini.cifar_c, hundred=True), FOG),
    "tiny-imagenet-resnet34": (mini.tiny_imagenet, {"shift/fog/1", "shift/fog/2"}, STAND_IN),
    **{
        f"cifar10-lt{n}": (partial(mini.cifar, per_batch=2 * n), set(), "--set=data.train_size=16")
        for n in (10, 50, 100)
    },
    "pacs": (
        mini.pacs,
        {"shift/art_painting", "shift/cartoon", "shift/sketch"},
        SMALL,
        SCRATCH,
    ),
    "newsgroups": (mini.newsgroups, set()),
    "mendeley": (mini.mendeley, set(), SMALL, STAND_IN),
    "segmentation": (mini.masks, set(), "--methods=adafocal+dual+maxent+cpc+acls+mdca"),
}


def test_no_preset_is_left_untested():
    pretrained = {f"pretrained-{kind}" for kind in ("images", "texts", "multilingual")}
    tested_elsewhere = {"digits", "cifar10-small", "images", "texts", "features", "arrays", "table", *pretrained}
    other_depths = {"cifar10-resnet32", "cifar10-resnet56", "cifar100-resnet32", "svhn-resnet56"}
    assert set(preset_names()) - set(PRESETS) == tested_elsewhere | other_depths


@pytest.mark.parametrize(
    "preset, expected",
    [
        ("cifar10-resnet32", ("cifar10", 32, 160, [80, 120])),
        ("cifar10-resnet56", ("cifar10", 56, 160, [80, 120])),
        ("cifar100-resnet32", ("cifar100", 32, 160, [80, 120])),
        ("cifar10-lt100", ("cifar10", 32, 160, [80, 120])),
        ("svhn", ("svhn", 20, 100, [50, 70])),
        ("svhn-resnet56", ("svhn", 56, 100, [50, 70])),
    ],
)
def test_the_mdca_protocols(preset, expected):
    own = read_preset(preset)
    assert (own["data"]["name"], own["model"]["depth"], *map(own["training"].get, ("epochs", "milestones"))) == expected


def test_pacs_and_the_x_rays_train_the_last_layer_alone():
    assert [read_preset(name)["training"]["layers"] for name in ("pacs", "mendeley")] == ["last", "last"]
    trainer = tiny.trainer(["maxent", "cpc"], "mgda", layers="last", ema=True)
    before = {name: weight.clone() for name, weight in trainer.model.named_parameters()}
    after = tiny.finish(trainer)["model"]
    assert [name for name, weight in before.items() if not torch.equal(weight, after[name])] == ["4.weight", "4.bias"]


@pytest.mark.parametrize("text, layers", [("format_version: 1\n", "all"), ("", "last")])
def test_a_config_that_a_sweep_stored_without_layers_trains_them_all(tmp_path, text, layers):
    (config := tmp_path / "config.yaml").write_text(f"{text}training: {{keep: best_accuracy}}")
    assert Request.gather("baselines", config, [], None, False).values("pacs")["training"]["layers"] == layers


def test_iwildcam_is_resized_whole_in_training_and_in_a_bundle(tmp_path):
    mini.iwildcam(tmp_path)
    wide = np.zeros((8, 32, 3), np.uint8)
    wide[:, :8] = 255  # a centre crop sees only black
    for path in tmp_path.glob("*/train/*.jpg"):
        mini.picture(path, array=wide)
    data = load("wilds", dataset="iwildcam", path=tmp_path, image_size=8, generated_shift=False)
    trained_on = rows(data, "train")[:1]
    assert trained_on[0, :, 0].min() > 200
    assert torch.equal(next(Preprocessing(data.info).batches([path], 1)), trained_on)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_trains_and_is_scored(run, preset, monkeypatch):
    make, shifts, *flags = PRESETS[preset]
    Path("data").mkdir()
    make(Path("data"))
    if "--set=model.checkpoint=roberta" in flags:
        mini.roberta(Path("roberta"))
    # Without the baseline, which would double the time.
    monkeypatch.setattr(Study, "networks", lambda study, own, model: dict(study.propose(own, Catalogue(own, model))))
    quick = [
        "--epochs=1",
        "--finalists=0",
        "--set=options.adats={epochs: 1, widths: [8]}",
        "--set=training.precision=float32",
        "--set=run.cpus=1",
    ]
    run("sweep", "baselines", f"--preset={preset}", "--data=data", "--methods=peacock", *quick, *flags)
    scored = results(Path("sweeps", preset))
    assert {row["split"] for row in scored} == {"val", "test", *shifts}
    assert all(np.isfinite(float(row["nll"])) for row in scored)
    source = read_document(Path("sweeps", preset, "config.yaml"))["data"]
    data = load(source.pop("name"), **source)
    assert_bundle_repeats_the_scored_probabilities(Path("sweeps", preset), data)
    if STAND_IN in flags:
        assert_own_network_reads_the_images(preset, data.info)


def assert_own_network_reads_the_images(preset, info):
    """On the meta device, which works out shapes and computes nothing."""
    options = read_preset(preset)["model"] | {"pretrained": False}
    height, width, channels = info.shape
    with torch.device("meta"):
        network = Network.named(options.pop("name"))(**options).build(info)
        assert network(torch.empty(2, channels, height, width)).shape == (2, len(info.classes))


def assert_bundle_repeats_the_scored_probabilities(folder, data):
    """With the pretrained checkpoint gone, where there was one."""
    shutil.rmtree("roberta", ignore_errors=True)
    bundle = load_bundle(folder / "best")
    inputs = rows(data, "test")
    with torch.no_grad():  # test_bundles.py covers the way from raw text
        predicted = bundle.module(inputs).numpy() if data.info.kind == "texts" else bundle.predict(inputs)
    if data.info.pixels:
        predicted = predicted[:, ::4, ::4][data.splits["test"].labels[:, ::4, ::4] >= 0]
    assert np.abs(predicted - scored_probabilities(folder)).max() < 1e-5


def test_a_cifar_c_file_is_five_severities_of_the_test_set(tmp_path):
    mini.cifar_c(tmp_path)
    data = load("cifar10", path=tmp_path)
    assert np.array_equal(rows(data, "shift/fog/3"), np.load(tmp_path / "CIFAR-10-C/fog.npy")[20:30])
    assert all(torch.equal(data.targets(name), data.targets("test")) for name in FOG)
    assert Resampling({name: data.sources(name) for name in FOG}).sources == 10

    np.save(tmp_path / "CIFAR-10-C/fog.npy", mini.pixels(60, 32, 32, 3))
    with pytest.raises(InputError, match="five severities"):
        load("cifar10", path=tmp_path)


def test_missing_corruptions_are_pointed_to(tmp_path):
    mini.cifar(tmp_path)
    (note,) = load("cifar10", path=tmp_path / "cifar-10-batches-py").info.notes
    assert "CIFAR-10-C.tar" in note and "download_corruptions" in note


def test_a_cifar_batch_may_hold_only_arrays(tmp_path):
    mini.cifar(tmp_path)
    (tmp_path / "cifar-10-batches-py/test_batch").write_bytes(pickle.dumps(Path("x")))
    with pytest.raises(InputError, match="not a CIFAR batch"):
        load("cifar10", path=tmp_path)


def test_the_long_tail_leaves_the_test_set_balanced(tmp_path):
    mini.cifar(tmp_path, per_batch=40)
    data = load("cifar10", path=tmp_path, imbalance=10)
    assert torch.cat([data.targets(name) for name in ("train", "calib", "val")]).bincount().tolist() == [100, 10]
    assert data.targets("test").bincount().tolist() == [5, 5]


def test_a_download_happens_once_and_a_failed_one_leaves_nothing(tmp_path, monkeypatch):
    mini.cifar(tmp_path / "source")
    monkeypatch.setenv("PEACOCK_CACHE", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/cifar.tar.gz"
        monkeypatch.setattr(Cifar10, "archive", Download(url, "cifar-10-batches-py"))
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
            tar.add(tmp_path / "source/cifar-10-batches-py", "cifar-10-batches-py")
        (tmp_path / "cifar.tar.gz").write_bytes(archive.getvalue()[:100_000])
        with pytest.raises(InputError, match="Cannot download"):
            load("cifar10")
        assert not list((tmp_path / "cache/downloads/cifar10").iterdir())
        (tmp_path / "cifar.tar.gz").write_bytes(archive.getvalue())
        assert load("cifar10").info.sizes["test"] == 10
        server.shutdown()
    assert load("cifar10", split_seed=1).info.sizes["test"] == 10


@pytest.mark.parametrize(
    "preset, expected",
    [("camelyon17", "metadata.csv, patches"), ("cifar10", "test_batch"), ("pacs", "<domain>/<class>")],
)
def test_an_empty_archive_gives_one_error_with_the_layout(run, preset, expected):
    Path("data/camelyon17_v1.0").mkdir(parents=True)
    Path("data/camelyon17_v1.0/archive.tar.gz").touch()
    assert expected in run("sweep", "components", f"--preset={preset}", "--data=data", "--set=run.cpus=1", status=2)[1]
    assert not Path("sweeps").exists()


def test_fmow_reads_timestamps_of_mixed_precision(tmp_path):
    mini.fmow(tmp_path)
    dataset = DataSource.named("wilds")(dataset="fmow", path=tmp_path).open()
    assert (dataset.metadata_array[[0, 18], 1] + 2002).tolist() == [2011, 2013]


def test_wilds_calibrates_and_selects_on_id_val_alone(tmp_path):
    mini.iwildcam(tmp_path)
    sizes = load("wilds", dataset="iwildcam", path=tmp_path, image_size=8, generated_shift=False).info.sizes
    assert sizes == {"train": 6, "calib": 3, "val": 3, "test": 6, "shift/ood_test": 6}


def test_a_missing_library_is_named_with_its_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    _, err = run("sweep", "components", "--set=model={name: timm, architecture: resnet18}", status=2)
    assert "package timm" in err and "pip install ." in err
