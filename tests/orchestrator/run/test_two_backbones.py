"""A second network, whose features stand beside the first one's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from orchestrator.run import encode as encoding
from peacock import load_bundle
from tests.helpers import miniatures as mini
from tests.helpers.commands import scored_probabilities
from trainables.errors import Unavailable
from trainables.views.backbone import Backbone

SWEEP = ["sweep", "baselines", "--methods=ce", "--epochs=2", "--finalists=0", "--components=dual"]
SWEEP += ["--set=tune.weight_decays=[]", "--set=data={cross_fit_below: 0, generated_shift: false}"]


def test_each_network_has_its_own_cache_and_the_bundle_holds_both(run, monkeypatch):
    monkeypatch.setenv("PEACOCK_CACHE", str(Path("cache").absolute()))
    images = mini.tinted("d.npz")
    shutil.copytree(mini.dinov2(Path("first")), "second")
    run(*SWEEP, "--data=d.npz", "--set=backbone={name: first}", "--out=one")
    used, encode = [], encoding._encode
    monkeypatch.setattr(encoding, "_encode", lambda own, *rest: used.append(Path(own.name).name) or encode(own, *rest))
    _, err = run(
        *SWEEP, "--data=d.npz", "--set=backbone={name: first, beside: [{name: second, image_size: 8}]}", "--out=s"
    )
    assert set(used) == {"second"} and "as 32 features" in err
    for name in ("first", "second"):
        shutil.rmtree(name)
    assert np.abs(load_bundle("s/best").predict(images) - scored_probabilities(Path("s"))).max() < 1e-4
    assert str(Path.cwd()) not in Path("s/best/bundle.json").read_text()


def test_a_text_network_with_another_vocabulary_is_refused(run):
    mini.tickets(60).to_csv("t.csv", index=False)
    shutil.copytree(mini.roberta(Path("first")), "second")
    tokenizer = json.loads(Path("second/tokenizer.json").read_text())
    tokenizer["model"]["vocab"]["crimson"] = tokenizer["model"]["vocab"].pop("red")
    Path("second/tokenizer.json").write_text(json.dumps(tokenizer))
    flags = ["--data=t.csv", "--preset=pretrained-texts", "--set=backbone={name: first, beside: [{name: second}]}"]
    assert "has another vocabulary" in run(*SWEEP, *flags, status=2)[1]


@pytest.mark.slow
def test_a_sweep_goes_on_without_one_that_it_has_not_settled_on(tmp_path):
    name, said = str(mini.roberta(tmp_path)), []
    assert not Backbone(name=name, beside=[{"name": "no/model"}]).fetched(said.append).beside
    assert "no/model is not on this machine" in said[0]
    with pytest.raises(Unavailable):
        Backbone(name=name, beside=[{"name": "no/model", "revision": "abc"}]).fetched(said.append)
