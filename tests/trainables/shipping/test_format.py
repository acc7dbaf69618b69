"""A bundle's members, of any kinds, through the writer and the reader."""

import json
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load, save_file

import peacock
from orchestrator.store.bundles import replace_bundle
from orchestrator.store.files import LocalStore
from tests.helpers import miniatures as mini
from tests.helpers.commands import scored_probabilities
from tests.helpers.problems import drawn
from tests.trainables.shipping.sweeps import TWO_SEEDS, ship, two_signals
from trainables import InputError, load_bundle
from trainables.calibrators.base import Identity
from trainables.data.info import DataInfo
from trainables.data.splitting import Folds
from trainables.learners.rivals.kernel import Kernel
from trainables.parts.part import Part
from trainables.shipping.card import model_card
from trainables.shipping.contents import Contents
from trainables.shipping.format import bundle_files, read_bundle, read_manifest
from trainables.shipping.manifest import Manifest, Member
from trainables.shipping.model import Members, joined_state

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("_without_figures"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.fixture(scope="module")
def _mixed(tmp_path_factory):
    with chdir(home := tmp_path_factory.mktemp("mixed")):
        flags, inputs = two_signals("d.npz")
        ship(*flags, "--seeds=1", method="blend")
    return home / "s", inputs


@pytest.fixture
def mixed(_mixed, tmp_path, monkeypatch):
    """In ./s, a blend of a network and a plug-in learner. It gives the test inputs."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(_mixed[0], "s")
    return _mixed[1]


def stored(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_network_and_a_plugin_learner_ship_as_one_blend(mixed):
    assert {member.model.name for member in read_manifest(Path("s/best")).members} == {"head", "histogram"}
    with pytest.raises(InputError, match="trust"):
        load_bundle("s/best")
    bundle = load_bundle("s/best", trust_plugins=True)
    assert np.abs(bundle.predict(mixed) - scored_probabilities(Path("s"))).max() < 1e-5
    assert bundle.decide(mixed + np.array([9, 0]), unfamiliar=True)["unfamiliar"].all()
    assert "1 x histogram" in Path("s/best/model-card.md").read_text()


def test_members_combine_as_a_weighted_mean_of_probabilities_or_a_sum_of_their_logarithms(mixed):
    manifest = json.loads(Path("s/best/bundle.json").read_text())

    def uncalibrated(combination, *weights):
        members = [member | {"weight": weight} for member, weight in zip(manifest["members"], weights, strict=True)]
        Path("s/best/bundle.json").write_text(json.dumps(manifest | {"members": members, "combination": combination}))
        with torch.no_grad():
            return read_bundle(Path("s/best"), trust_plugins=True).members(torch.tensor(mixed))[0].softmax(1)

    first, second = uncalibrated("mean", 1, 1e-9), uncalibrated("mean", 1e-9, 1)
    assert (first - second).abs().max() > 0.1
    torch.testing.assert_close(uncalibrated("mean", 3, 1), 0.75 * first + 0.25 * second)
    torch.testing.assert_close(uncalibrated("sum", 3, 1), (3 * first.log() + second.log()).softmax(1))


def test_the_writer_gives_back_the_files_that_the_reader_read(mixed):
    logits, labels = drawn(np.random.default_rng(0), 600, 3)
    peacock.calibrate(labels, logits=logits, calibrators="temperature", out="c")
    Path("c/report.html").unlink()
    assert [member.model.name for member in read_manifest(Path("c")).members] == ["scores"]
    for folder in (Path("s/best"), Path("c")):
        assert bundle_files(read_bundle(folder, trust_plugins=True)) == stored(folder)


def test_a_bundle_predicts_without_its_evidence_and_keeps_none_that_is_stale(mixed):
    contents = read_bundle(Path("s/best"), trust_plugins=True)
    bare = replace(contents, guarantees=None, familiarity=None, profile=None, seen=None)
    replace_bundle(LocalStore(Path("s")), "best/", bundle_files(bare))
    assert {path.stem for path in Path("s/best").glob("*.safetensors")} == {"model", "calibrator"}
    predicted = load_bundle("s/best", trust_plugins=True).predict(mixed)
    assert np.abs(predicted - scored_probabilities(Path("s"))).max() < 1e-5


def test_each_damaged_file_is_named(mixed):
    def assert_refused(path):
        with pytest.raises(InputError, match=f"(?s){path.name}.*Copy the bundle again"):
            load_bundle("s/best", trust_plugins=True)
        path.write_bytes(whole[path.name])

    whole = stored(Path("s/best"))
    for path in [manifest := Path("s/best/bundle.json"), *Path("s/best").glob("*.safetensors")]:
        path.write_bytes(whole[path.name][:50])
        assert_refused(path)
    manifest.write_text(manifest.read_text().replace('"view": "inputs"', '"view": "other"'))
    assert_refused(manifest)
    weights = load(whole[(path := Path("s/best/model.safetensors")).name])
    for name in weights:
        save_file({other: own for other, own in weights.items() if other != name}, path)
        assert_refused(path)
    save_file(weights | {"members.2.edges": torch.zeros(3)}, path)
    assert_refused(path)


def test_a_plugin_member_that_has_no_graph_is_named_by_its_line(mixed, run):
    plugin = Path("s/best/plugins/histogram.py")
    plugin.write_text(plugin.read_text().replace("rows[:, -1:]", "(rows if rows.max() > 0 else -rows)[:, -1:]"))
    (message,) = run("export", "s/best", "--onnx=m.onnx", "--trust-plugins", status=2)[1].splitlines()
    assert "histogram.py" in message and "depends on a tensor's values" in message and not Path("m.onnx").exists()


def test_a_plugin_learner_that_wins_alone_decides_and_is_recalibrated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags, inputs = two_signals("d.npz")
    expected = scored_probabilities(ship(*flags, method="histogram"))
    decisions = load_bundle("s/best", trust_plugins=True).decide(inputs, coverage=0.9, max_error=0.4)
    assert np.abs(decisions["p(1)"] - expected[:, 1]).max() < 1e-5 and decisions["accepted"].any()
    x = mini.RANDOM.normal(size=(150, 2))
    peacock.calibrate("s/best", data=(x, (np.abs(x[:, 1]) > 0.67).astype(int)), trust_plugins=True, out="new")
    assert load_bundle("new", trust_plugins=True).predict(inputs).max(1).mean() > expected.max(1).mean() + 0.1


@pytest.mark.parametrize("method, passes", [("ce+ensemble", 1), ("ce+finetune+ensemble", 2)])
def test_frozen_members_share_a_pass_of_the_backbone_and_finetuned_ones_do_not(tmp_path, monkeypatch, method, passes):
    monkeypatch.chdir(tmp_path)
    images = mini.tinted("d.npz")
    flags = ["--data=d.npz", f"--set=backbone.name={mini.dinov2(Path('model'))}", "--set=tune.weight_decays=[]"]
    flags += ["--finetune", "--set=finetune.epochs=1"] if passes == 2 else []
    ship(*flags, *TWO_SEEDS, "--epochs=1", "--set=data.cross_fit_below=0", method=method)
    shutil.rmtree("model")
    bundle = load_bundle("s/best", trust_plugins=True)
    calls = []
    for view in bundle.module.members.views.values():
        view.register_forward_hook(lambda *_: calls.append(1))
    assert np.abs(bundle.predict(images) - scored_probabilities(Path("s"))).max() < 1e-5
    assert len(read_manifest(Path("s/best")).members) == 2 and len(calls) == passes


def test_the_card_says_that_a_kernel_holds_its_training_rows():
    rows, labels = torch.randn(40, 3), torch.arange(40) % 2
    info = DataInfo(
        fingerprint="", kind="features", classes=("a", "b"), class_counts=(20, 20), shape=(3,), sizes={"train": 40}
    )
    model, _ = Kernel().fit_folds(rows, labels, Folds(2, torch.arange(40) // 20), info)
    manifest = Manifest(
        classes=info.classes, inputs=info, members=(Member(model=Kernel().model),), calibrator=Part.of(Identity, {})
    )
    members = Members(manifest, joined_state({}, [model.state_dict()]), Path())
    assert "holds the features of 40 training examples" in model_card(Contents(manifest, members, Identity(2)))
