"""Sweeps whose trials train a head on a frozen backbone's features."""

import re
import shutil
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from safetensors.numpy import load_file

from orchestrator.run import encode as encoding
from orchestrator.run.prepare import prepare
from peacock import load_bundle
from search_spaces.documents import assignments
from search_spaces.request import Request
from tests.helpers import checkpoints
from tests.helpers import miniatures as mini
from tests.helpers.commands import records, results, scored_probabilities, stamps, summary
from trainables.views.backbone import Backbone

OUT = Path("s")
SWEEP = ["sweep", "baselines", "--methods=ce", "--out=s", "--epochs=4", "--finalists=0", "--components=dual"]
EXACT = ["--set=backbone.name=model", "--set=backbone.precision=float32", "--set=tune.weight_decays=[0.1, 0.001]"]


@pytest.fixture
def images(run, monkeypatch):
    """The test images of d.npz, beside a backbone and an empty cache."""
    monkeypatch.setenv("PEACOCK_CACHE", str(Path("cache").absolute()))
    mini.dinov2(Path("model"))
    return mini.tinted("d.npz")


@pytest.fixture
def encoded(monkeypatch):
    """The size of each chunk that goes through the backbone."""
    sizes = []
    encode = encoding._encode
    monkeypatch.setattr(encoding, "_encode", lambda *arguments: sizes.append(len(arguments[2])) or encode(*arguments))
    return sizes


def prepared(*settings):
    backbone = [] if "preset=texts" in settings else ["backbone.name=model"]
    return prepare(Request.gather("components", None, assignments([*backbone, *settings]), "s", False))[1]


def nll(folder):
    return next(row["nll"] for row in results(folder) if row["calibrator"] == "none")


def test_images_are_encoded_once_and_the_bundle_predicts_from_raw_ones(run, images, encoded):
    out, err = run(*SWEEP, "--data=d.npz", *EXACT, "--methods=peacock", "--components=adats", keep="references report")
    assert "on pretrained-images" in err and "share a weight decay of 0.001" in err
    assert sum(encoded) == 60 + 30 + 60 + 4 * 30  # train, test, and the corrupted calib, val and test
    assert summary(OUT)["baseline"]["metrics"]["test"]["accuracy"] > 0.9
    assert "logistic regression on the same features" in out.lower()
    assert "Is the network good enough?" in (OUT / "report.html").read_text()
    assert yaml.safe_load((OUT / "config.yaml").read_text())["backbone"]["revision"]

    encoded.clear()
    shutil.rmtree("cache")
    trained = stamps(OUT)
    run(*SWEEP, "--data=d.npz", *EXACT, "--methods=fl")
    run("sweep", "baselines", "--config=s/config.yaml", "--out=s")
    assert not encoded and trained.items() < stamps(OUT).items() and len(stamps(OUT)) == 3

    shutil.rmtree("model")
    bundle = load_bundle(OUT / "best")
    assert np.abs(bundle.predict(images) - scored_probabilities(OUT)).max() < 1e-4
    exported = torch.export.export(bundle.module, (torch.tensor(images),)).module()
    assert np.allclose(exported(torch.tensor(images)).detach(), bundle.predict(images), atol=1e-5)


def test_encoding_resumes_after_an_interruption(run, images, encoded, monkeypatch):
    encode = encoding._encode

    def interrupted(*arguments):
        if len(encoded) == 2:
            raise KeyboardInterrupt
        return encode(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(encoding, "_encode", interrupted)
        run(*SWEEP, "--data=d.npz", *EXACT, status=130)
    run(*SWEEP, "--data=d.npz", *EXACT)
    assert sum(encoded) == 270


def test_in_bfloat16_the_held_out_rows_are_still_those_that_the_bundle_computes(run, images, encoded):
    single = [*SWEEP, "--data=d.npz", *EXACT, "--set=data.cross_fit_below=0", "--set=data.generated_shift=false"]
    run(*single, "--set=backbone.precision=bfloat16")
    assert np.abs(load_bundle(OUT / "best").predict(images) - scored_probabilities(OUT)).max() < 1e-5
    encoded.clear()
    run(*single, "--out=exact")
    assert sum(encoded) == 48  # bfloat16's do not serve float32


def test_stored_features_of_another_precision_do_not_set_the_guarantees(run, images, monkeypatch):
    """As in a folder of format 1, where every split could be in bfloat16."""
    monkeypatch.setattr(Backbone, "encoding", lambda backbone, is_held_out: backbone)
    flags = ["--set=data={cross_fit_below: 0, generated_shift: false}", "--set=backbone.precision=bfloat16"]
    run(*SWEEP, "--data=d.npz", *EXACT, *flags)
    predicted = load_bundle(OUT / "best").predict(images)
    assert np.abs(predicted - scored_probabilities(OUT)).max() > 1e-4
    assert np.abs(load_file(OUT / "best/guarantees.safetensors")["confidence"] - predicted.max(1)).max() < 1e-5


def test_a_fault_of_the_gpu_is_not_blamed_on_a_setting(run, images, monkeypatch):
    from transformers import Dinov2Model

    forward = Dinov2Model.forward

    @wraps(forward)
    def failing(model, pixel_values):
        if len(pixel_values) > 8:
            raise torch.OutOfMemoryError("CUDA out of memory")
        if len(pixel_values) > 2:
            raise RuntimeError("CUDA error: unspecified launch failure")
        return forward(model, pixel_values)

    monkeypatch.setattr(Dinov2Model, "forward", failing)
    err = run(*SWEEP, "--data=d.npz", *EXACT, status=1)[1]
    assert "a fault of the GPU (CUDA error: unspecified launch failure)" in err and "image_size" not in err


@pytest.mark.slow
@pytest.mark.parametrize("flags, shape", [([], "224 x 299"), (["data.max_image_size=80"], "60 x 80")])
def test_photos_are_stored_as_large_as_the_backbone_reads_them(tmp_path, monkeypatch, flags, shape):
    monkeypatch.chdir(tmp_path)
    checkpoints.save("swin", Path("model"))
    Path("model/preprocessor_config.json").write_text('{"size": 224}')
    for number in range(20):
        mini.picture(Path("photos", "ab"[number % 2], f"{number}.jpg"), (300, 400))
    assert prepared("data.path=photos", *flags).inputs.info.summary == f"{shape} x 3 images"


@pytest.mark.parametrize(
    "settings, note",
    [
        (["backbone.max_tokens=8"], "40 of 60 texts are cut: .* first 8 tokens.* Raise backbone.max_tokens"),
        (["data.max_tokens=12"], "20 of 60 texts are cut: .* first 12 tokens.* Raise data.max_tokens .*has 14"),
        (["preset=texts", "data.max_tokens=8"], "40 of 60 texts are cut: .* Raise data.max_tokens"),
        ([], None),
    ],
)
def test_texts_that_are_cut_are_counted_before_training(tmp_path, monkeypatch, capfd, settings, note):
    monkeypatch.chdir(tmp_path)
    mini.roberta(Path("model"))
    texts = [" ".join(mini.RANDOM.choice(mini.WORDS, (8, 12, 14)[n % 3])) for n in range(60)]
    pd.DataFrame({"text": texts, "label": np.arange(60) % 2}).to_csv("d.csv", index=False)
    prepared("data.path=d.csv", *settings)
    notes = [line for line in capfd.readouterr().err.splitlines() if "are cut" in line]
    assert len(notes) == bool(note) and all(re.search(note, line) for line in notes)


def test_a_model_that_misses_the_deciding_words_is_not_blamed_on_the_labels(run):
    texts = [" ".join([*mini.RANDOM.choice(mini.WORDS[2:], 12), mini.WORDS[n % 2]]) for n in range(300)]
    pd.DataFrame({"text": texts, "label": np.arange(300) % 2}).to_csv("d.csv", index=False)
    flags = ["--preset=texts", "--set=data.max_tokens=8", "--epochs=1"]
    out, _ = run(*SWEEP, "--data=d.csv", *flags, keep="references")
    out = " ".join(out.split())
    assert "little better than guessing" in out and "300 of 300 texts are cut" in out and "Check the labels" not in out


def test_augmented_copies_are_encoded_and_trained_on(run, images, encoded):
    run(*SWEEP, "--data=d.npz", *EXACT, "--out=plain")
    encoded.clear()
    run(*SWEEP, "--data=d.npz", *EXACT, "--set=training.flip=true")
    assert sum(encoded) == 60 and nll(OUT) != nll(Path("plain"))


def test_texts_are_read_with_the_backbones_tokenizer_and_prefix(run):
    mini.roberta(Path("model"))
    texts = [" ".join(mini.RANDOM.choice(mini.WORDS[n % 2 * 3 :][:5], 3 + n % 20)) for n in range(200)]
    table = pd.DataFrame({"text": texts, "label": np.arange(200) % 2, "split": ["train"] * 150 + ["test"] * 50})
    table.to_csv("d.csv")
    flags = ["--set=backbone.prefix='warm '", "--set=backbone.max_tokens=8", "--methods=rankmixup"]
    out, _ = run(*SWEEP, "--data=d.csv", *EXACT, *flags, keep="references")
    assert [reference["name"][:6] for reference in summary(OUT)["references"]] == ["TF-IDF", "logist"]
    assert summary(OUT)["baseline"]["metrics"]["test"]["accuracy"] > 0.85 and "(reference)" in out
    shutil.rmtree("model")
    assert np.abs(load_bundle(OUT / "best").predict(texts[150:], 7) - scored_probabilities(OUT)).max() < 1e-4


@pytest.mark.parametrize("lr, wins", [(1e-9, False), (3e-3, True)])
def test_fine_tuning_starts_from_the_head_and_wins_only_if_better(run, images, lr, wins):
    images = mini.tinted("d.npz", 400)
    flags = ["--finetune", "--finalists=1", "--set=final_seeds=2", f"--set=finetune.lr={lr}", "--select-on=val"]
    flags += ["--set=final_calibrators=[]", "--set=training.weight_decay=0.3", "--set=data.generated_shift=false"]
    flags += ["--set=auto_calibrators=false", "--max-members=1"]  # a structured one would mend so weak a head too
    run(*SWEEP, "--data=d.npz", *EXACT[:2], *flags, "--epochs=1", "--set=training.lr=0.001")
    rows = pd.DataFrame(results(OUT)).query("stage == 'final' and split == 'test' and calibrator == 'none'")
    frozen, tuned = (rows[rows["components"] == name]["nll"].astype(float) for name in ("none", "finetune"))
    assert np.allclose(frozen, tuned, atol=1e-3) != wins
    assert (summary(OUT)["winner"]["method"] == "ce+finetune") == wins and summary(OUT)["baseline"]["method"] == "ce"
    assert np.abs(load_bundle(OUT / "best").predict(images) - scored_probabilities(OUT)).max() < 1e-4


def test_without_a_network_it_says_so_and_trains_from_scratch(run, images):
    for _ in range(2):
        _, err = run(*SWEEP, "--data=d.npz", keep="report")
        assert "on images:" in err and "facebook/dinov2-small is not on this machine" in err
        assert "trained from scratch instead" in (OUT / "report.html").read_text().partition("<nav>")[0]
    assert "on images:" in run(*SWEEP, "--data=d.npz", "--dry-run")[1] and len(records(OUT)) == 1


@pytest.mark.quick
def test_offline_the_weights_alone_are_not_taken_for_the_default_backbone(run, images, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hub").absolute()))
    home = Path("hub/models--facebook--dinov2-small")
    shutil.copytree("model", home / "snapshots" / ("c" * 40), ignore=shutil.ignore_patterns("preprocessor*"))
    (home / "refs").mkdir()
    (home / "refs/main").write_text("c" * 40)
    assert "lacks its tokenizer or image processor" in run(*SWEEP, "--data=d.npz", "--dry-run", status=2)[1]


@pytest.mark.quick
def test_a_tokenizer_that_is_replaced_is_not_read_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = mini.roberta(Path("model")) / "tokenizer.json"
    texts = [f"red {mini.sentence()}" for _ in range(60)]
    pd.DataFrame({"text": texts, "label": np.arange(60) % 2}).to_csv("d.csv", index=False)
    whole = path.read_text()
    for content, first in ((whole.replace('"red"', '"lost"'), 0), (whole, 2)):
        path.write_text(content)
        assert prepared("data.path=d.csv").inputs.splits["train"].read(torch.arange(1))[0, 0] == first


@pytest.mark.quick
def test_a_model_key_or_a_preset_keeps_its_meaning(run, images):
    for flag in ("--set=model.widths=[4]", "--preset=images"):
        err = run(*SWEEP, "--data=d.npz", flag, "--dry-run")[1]
        assert "on images:" in err and "dinov2" not in err


def test_a_dry_run_encodes_only_a_sample(run, images, encoded):
    assert "encoding 270 inputs takes" in run(*SWEEP, "--data=d.npz", *EXACT, "--dry-run")[0]
    assert sum(encoded) < 40 and not OUT.exists()


@pytest.mark.quick
@pytest.mark.parametrize(
    "flags, message",
    [
        (["--set=backbone.name=./missing"], "not a folder with a config.json"),
        (["--set=backbone.name=someone/model"], "not on this machine"),
        (["--set=backbone.name=torchvision/resnet17"], "Did you mean"),
        (["--preset=images", "--finetune", "--finalists=1"], "needs a backbone"),
        ([*EXACT, "--finetune"], "Raise --finalists"),
    ],
)
def test_refused(run, images, flags, message):
    assert message in run(*SWEEP, "--data=d.npz", *flags, status=2)[1]
    assert not OUT.exists()
