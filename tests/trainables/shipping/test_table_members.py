"""Boosting, a forest and embedded networks, from their fit to each way of serving them."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from mlflow import pyfunc

from orchestrator.store.files import LocalStore
from orchestrator.tracking.mlflow_model import save_model
from peacock import load_bundle
from tests.helpers import warm
from tests.helpers.commands import QUICK
from tests.trainables.learners.rivals.test_trees import spy
from tests.trainables.learners.tables import BRIEF, cells, new_cells
from tests.trainables.shipping.test_serving import DOCS
from trainables import OneStepLearner
from trainables.data.tabular.encoding import TableEncoding
from trainables.shipping.format import bundle_files, read_bundle
from trainables.shipping.model import joined_state
from trainables.support.tensor_files import to_bytes

KINDS = BRIEF | {"linear": {}, "kernel": {}}
WITHOUT_THE_LIBRARIES = """
import json, sys
sys.modules["lightgbm"] = sys.modules["sklearn.tree"] = None
import trainables
print(json.dumps(trainables.load_bundle(sys.argv[1]).predict(json.loads(sys.argv[2])).tolist()))
"""


def hold_only(models, bundle):
    """Whichever of them the sweep would have kept, the bundle gets them all, and a temperature of 1."""
    manifest = json.loads((bundle / "bundle.json").read_text())
    manifest["members"] = [{"model": {"name": name, "options": KINDS[name]}, "weight": 0.3} for name in models]
    manifest |= {"combination": "sum", "calibrator": {"name": "temperature", "options": {}}, "features": 0}
    (bundle / "bundle.json").write_text(json.dumps(manifest))
    (bundle / "model.safetensors").write_bytes(to_bytes(joined_state({}, [m.state_dict() for m in models.values()])))
    (bundle / "calibrator.safetensors").write_bytes(to_bytes({"temperature": torch.ones((), dtype=torch.float64)}))
    (bundle / "familiarity.safetensors").unlink(missing_ok=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_fit_the_bundle_onnx_and_mlflow_agree_with_gaps_and_unseen_categories(run, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])  # saving a model adds its code
    fits = {name: spy(monkeypatch, OneStepLearner.named(name), "fit_folds") for name in KINDS}
    table, labels = cells(300, 3)
    table.assign(label=labels).to_csv("d.csv", index=False)
    flags = [f"--learners=network,{','.join(KINDS)}", f"--set=options={json.dumps(BRIEF)}"]
    run("sweep", "baselines", "--methods=ce", *QUICK, "--set=tune.weight_decays=[]", *flags, "--data=d.csv", "--out=s")
    models = {name: own[0][0] for name, own in fits.items()}
    hold_only(models, Path("s/best"))

    new = new_cells()
    encoding = TableEncoding.model_validate_json(Path("s/best/tokenizer/columns.json").read_text())
    features = encoding.features(torch.from_numpy(encoding.reading(new).values))
    expected = (0.3 * sum(model(features) for model in models.values())).softmax(1).detach().numpy()
    np.testing.assert_allclose(load_bundle("s/best").predict(new), expected, atol=1e-6)
    assert "kernel head holds the features" in bundle_files(read_bundle(Path("s/best")))["model-card.md"].decode()

    rows = new.to_json(orient="records")
    np.testing.assert_allclose(json.loads(warm.printed(WITHOUT_THE_LIBRARIES, "s/best", rows)), expected, atol=1e-6)

    onnxruntime.disable_telemetry_events()
    run("export", "s/best", "--onnx=model.onnx")
    exec(DOCS, docs := {})
    columns = docs["columns"](json.loads(rows))
    for count in (1, len(new)):
        answer = docs["session"].run(None, {"columns": columns[:count]})[0]
        np.testing.assert_allclose(answer, expected[:count], atol=1e-5)

    save_model(LocalStore(Path("s")), Path("logged"))
    np.testing.assert_allclose(pyfunc.load_model("logged").predict(new), expected, atol=1e-6)
