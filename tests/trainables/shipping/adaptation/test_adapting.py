"""Bundles that are adapted to a site."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from torch import nn

import peacock
from benchmarks import renewed_guarantees
from tests.helpers import ROOT, hasty
from tests.helpers import miniatures as mini
from tests.helpers.commands import summary
from tests.test_stored_formats import extract
from tests.trainables.shipping.sweeps import ONE_FIT
from trainables.networks.custom.graph import Graph, trace
from trainables.shipping.adaptation import normalisation as remeasuring
from trainables.shipping.adaptation.normalisation import Renormalised
from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.format import read_bundle
from trainables.shipping.onnx import onnx_graph
from trainables.shipping.prediction.asked import Asked
from trainables.shipping.prediction.labels_needed import labels_for, labels_needed
from trainables.views.features import EndToEnd

SWEEP = ["sweep", "baselines", "--methods=ce", "--out=s", *ONE_FIT, "--set=data.generated_shift=false"]
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("_without_figures")]


def tinted(count, cast=0, shares=(1 / 3, 1 / 3, 1 / 3)):
    """Images whose class is their brightest channel, from a camera that adds a red `cast`."""
    labels = mini.RANDOM.choice(3, count, p=shares)
    tints = 30 * np.eye(3)[labels] + mini.RANDOM.normal(0, 8, (count, 3)) + [cast, 0, 0]
    return (40 + mini.pixels(count, 8, 8, 3) // 4 + tints[:, None, None]).clip(0, 255).astype(np.uint8), labels


def accuracy(bundle, rows):
    return (bundle.predict(rows[0]).argmax(1) == rows[1]).mean()


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cnn")
    mini.RANDOM.bit_generator.state = np.random.default_rng(1).bit_generator.state
    np.savez(folder / "d.npz", **dict(zip("xy", tinted(1000), strict=True)))
    hasty.run_in(folder, *SWEEP, "--data=d.npz", "--preset=images", "--set=model.widths=[8]", "--epochs=4")
    return folder / "s/best"


def test_the_page_goes_from_a_drift_warning_to_renewed_guarantees(run):
    def patients(count, offset):
        columns = pd.DataFrame(mini.RANDOM.normal(size=(count, 2)).round(3), columns=["fever", "pulse"])
        ill = columns["fever"] + 0.3 * mini.RANDOM.normal(size=count) > 0
        return columns.assign(fever=columns["fever"] + offset, label=np.where(ill, "ill", "well"))

    patients(600, 0).to_csv("old-site.csv", index=False)
    site = patients(600, 2)
    site.drop(columns="label").to_csv("new-site.csv", index=False)
    page = (ROOT / "docs/new-site.md").read_text()
    said = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, {})
            pd.read_csv("labelled.csv").merge(site).to_csv("labelled.csv", index=False)
            continue
        for _, command, *flags in map(shlex.split, code.splitlines()):
            said.append("".join(run(command, *flags, *[*ONE_FIT, "--epochs=10"] * (command == "sweep"))))

    _, warned, calibrated, predicted = said
    assert "drifted" in warned and "'fever'" in warned and "Sets for 90% take at least 30" in warned
    assert "renewed on 15 independent examples" in calibrated and "Warning" not in predicted
    before, after = (pd.read_csv(name, keep_default_na=False) for name in ("before.csv", "after.csv"))
    assert set(before["set"]) == {"ill|well"} and (after["set"] != "ill|well").mean() > 0.5
    assert np.mean([label in own for label, own in zip(site["label"], after["set"], strict=True)]) > 0.75
    assert (after["class"] == site["label"]).mean() > (before["class"] == site["label"]).mean() + 0.1
    assert "drawn at random" in Path("new-site-model/model-card.md").read_text()
    assert all(f"| {labels_for(count)} " in page for count in (9, 22, 67))


def test_batch_norm_is_measured_again_without_labels(cnn, tmp_path):
    before = {path: path.read_bytes() for path in cnn.iterdir()}
    site, new = tinted(400, 60)[0], tinted(400, 60)
    result = peacock.calibrate(cnn, unlabelled=site, priors="same", out=tmp_path / "b")
    bundle = peacock.load_bundle(tmp_path / "b")
    assert accuracy(peacock.load_bundle(cnn), new) < 0.5 and accuracy(bundle, new) > 0.9
    assert "batch norm was measured again" in str(result) and not bundle.decide(new[0]).attrs["notes"]
    assert "It assumes these class frequencies" in (tmp_path / "b/model-card.md").read_text()
    assert before == {path: path.read_bytes() for path in cnn.iterdir()}
    with pytest.raises(peacock.InputError, match="holds no guarantee"):
        bundle.decide(new[0], coverage=0.9)

    shares = (0.1, 0.1, 0.8)
    skewed = peacock.calibrate(cnn, unlabelled=tinted(400, 60, shares)[0], priors=dict(enumerate(shares))).bundle
    assert accuracy(skewed, tinted(400, 60, shares)) > 0.9


def test_without_drift_stated_frequencies_change_no_member_and_are_checked(cnn):
    new = tinted(50)[0]
    for shares in ((1 / 3, 1 / 3, 1 / 3), (0.8, 0.1, 0.1)):
        result = peacock.calibrate(cnn, unlabelled=tinted(400, 0, shares)[0], priors="same")
        assert np.array_equal(result.bundle.predict(new), peacock.load_bundle(cnn).predict(new))
        assert ("do not seem to have the stated" in " ".join(result.notes)) == (shares[0] == 0.8)
        assert "set" in result.bundle.decide(new, coverage=0.9)


def test_what_cannot_be_adapted_safely_is_refused(cnn):
    site, labelled = tinted(100, 60)[0], tinted(50, 60)
    for message, keywords in {
        "cannot tell a new site from new class frequencies.*About 50 labels": {},
        "cannot tell a new site": {"priors": "estimate"},
        "drop --priors": {"priors": "same", "data": labelled},
        "drop --calibrators": {"data": labelled, "calibrators": "vector"},
        "does not exist": {"priors": "same", "unlabelled": "nowhere"},
        "5 unlabelled inputs cannot show": {"priors": "same", "unlabelled": site[:5]},
        "no unlabelled inputs": {"priors": "same", "unlabelled": []},
        "too few": {"data": tinted(8)},
    }.items():
        with pytest.raises(peacock.InputError, match=message):
            peacock.calibrate(cnn, **{"unlabelled": site} | keywords)


def test_the_rows_that_certify_have_no_part_in_the_fit(cnn, tmp_path):
    (x, y), site, new = tinted(35, 60), tinted(200, 60)[0], tinted(50, 60)[0]

    def adapted(test):
        np.savez(tmp_path / "few.npz", x_train=x, y_train=y, x_test=test[0], y_test=test[1])
        result = peacock.calibrate(cnn, data=tmp_path / "few.npz", unlabelled=np.concatenate([test[0], site, x]))
        assert result.chosen != "current" and (result.fitted_rows, result.test_rows) == (35, len(test[1]))
        return result.bundle.predict(new)

    np.testing.assert_allclose(adapted(tinted(15, 60)), adapted(tinted(40, -30)), atol=1e-5)
    same = peacock.calibrate(cnn, data=(x, y), unlabelled=x)
    assert "0 unlabelled inputs" in str(same) and accuracy(same.bundle, tinted(200, 60)) > 0.8
    picked = peacock.calibrate(cnn, data=tinted(60, 0, (0.9, 0.05, 0.05)), unlabelled=tinted(300)[0])
    assert "do not look like a random sample" in " ".join(picked.notes)
    elsewhere = peacock.calibrate(cnn, data=tinted(60), unlabelled=site).bundle
    assert "have drifted" in elsewhere.decide(tinted(200, 60)[0], coverage=0.9).attrs["notes"][0]


def test_a_head_is_saved_exported_and_can_be_adapted_again(cnn, tmp_path):
    def turned(count, by):
        images, labels = tinted(count)
        return np.roll(images, by, 3), labels

    first = peacock.calibrate(cnn, data=turned(100, 1), unlabelled=turned(200, 1)[0], out=tmp_path / "a")
    assert "Most likely" in first.warning
    second = peacock.calibrate(tmp_path / "a", data=turned(100, 2), unlabelled=turned(200, 2)[0], out=tmp_path / "b")
    assert {first.chosen, second.chosen} <= {"refitted", "self-trained"}
    new = turned(100, 2)
    bundle = peacock.load_bundle(tmp_path / "b")
    probabilities = bundle.predict(new[0])
    assert accuracy(bundle, new) > 0.85
    graph = onnxruntime.InferenceSession(onnx_graph(read_bundle(tmp_path / "b")))
    for own in (second.bundle.predict(new[0]), bundle.predict(new[0], 1), graph.run(None, {"images": new[0]})[0]):
        np.testing.assert_allclose(own, probabilities, atol=1e-4)
    assert peacock.calibrate(tmp_path / "b", data=turned(100, 2)).chosen in ("current", "adjusted")


def test_a_backbone_encodes_each_input_once_and_its_features_are_centred(run, monkeypatch):
    monkeypatch.setenv("PEACOCK_CACHE", str(Path("cache").absolute()))
    mini.dinov2(Path("model"))
    np.savez("d.npz", **dict(zip("xy", tinted(300), strict=True)))
    np.savez("far.npz", **dict(zip("xy", tinted(200, 60), strict=True)))
    flags = ["--data=d.npz", "--shift=far.npz", "--set=backbone.name=model", "--learners=network"]
    run(*SWEEP, *flags, keep="report")
    (draws,) = summary(Path("s"))["site_gains"].values()
    assert np.mean([draw["after"]["nll"] for draw in draws]) < 0.7 * np.mean([draw["before"]["nll"] for draw in draws])
    assert "What 50 labels from each site would buy" in Path("s/report.html").read_text()

    encoded = []
    encode = EndToEnd.network_features
    monkeypatch.setattr(EndToEnd, "network_features", lambda *own: encoded.append(len(own[1])) or encode(*own))
    images, labels = tinted(150, 60)
    for _ in range(2):
        result = peacock.calibrate("s/best", data=(images[:50], labels[:50]), unlabelled=images)
    assert sum(encoded) == 150 and "centred" in result.scores

    bundle = read_bundle(Path("s/best"))
    rows = Encoded.by(bundle, [torch.from_numpy(images)])
    renormalised = Renormalised.on(bundle, rows, torch.ones(150))
    (name,) = rows.views
    with torch.no_grad():
        old, new = (own.members.viewed(torch.from_numpy(images))[name] for own in (bundle, renormalised.bundle(bundle)))
    torch.testing.assert_close((old, new), (rows.views[name], renormalised.moved(rows).views[name]), atol=1e-4, rtol=0)
    assert float(new.mean(0).norm() / old.mean(0).norm()) == pytest.approx(16 / 166, rel=0.01)


def test_batch_norm_is_found_in_a_graph(cnn):
    network = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 3)).eval()
    graph = Graph(*trace(network, None, torch.zeros(4, 2)))
    graph.load_state_dict(network.state_dict())
    rows = 5 + 3 * torch.randn(100, 2)
    for model in (network, graph):
        classifier = read_bundle(cnn).members.classifiers[0]
        classifier.network = model
        mean, variance = remeasuring._batch_norm(read_bundle(cnn), classifier, Encoded._of([rows])).values()
        torch.testing.assert_close((mean, variance), (rows.mean(0), rows.var(0)))


def test_a_released_bundle_is_adapted_and_says_which_members_it_left(run):
    extract("1-table")
    shutil.move("sweep", "s")
    site = mini.patients(300).rename(columns={"ill": "label"}).assign(zip=10115, rooms="2")
    site.assign(age=site["age"] + 40).to_csv("site.csv", index=False)
    told = json.loads(run("calibrate", "s/best", "--unlabelled=site.csv", "--data=site.csv", "--json")[0])
    assert told["calibrators"][told["chosen"]]["nll"] < 0.8 * told["calibrators"]["current"]["nll"]
    assert "These members were left as they are" in " ".join(told["notes"])


def test_the_labels_that_it_asks_for_are_enough(cnn):
    assert "at least 230" in labels_needed(read_bundle(cnn))
    assert "if '2' stays" in labels_needed(read_bundle(cnn), Asked(min_recall=0.9, positive="2"))
    certifying = mini.RANDOM.binomial(round(0.3 * labels_for(22, 0.05)), 0.05, 2000)
    assert 0.88 < (certifying >= 22).mean() < 0.96
    for count, has_sets in ((labels_for(9), True), (labels_for(9) - 3, False)):
        result = peacock.calibrate(cnn, data=tinted(count), unlabelled=tinted(40)[0])
        assert ("Sets for 90% take" not in str(result)) == has_sets


def test_renewed_guarantees_hold(tmp_path, without_ray):
    with without_ray():
        rates = renewed_guarantees.rates(renewed_guarantees.trained(tmp_path), 200, 12)
    assert 0.87 < rates["coverage"] < 0.94 and rates["error broken"] <= 0.25 and rates["recall broken"] <= 0.25
