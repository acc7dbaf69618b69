"""Logs ``best/`` as an MLflow model, with the code that loads it."""

import base64
import io
import json
import re
import tempfile
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus, Run
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ParamSchema, ParamSpec
from PIL import Image

import trainables
from orchestrator.store.bundles import stored_files
from orchestrator.store.files import LocalStore, Store
from orchestrator.store.folder import BEST
from trainables.data.info import DataInfo
from trainables.shipping.format import BundleFolder
from trainables.shipping.manifest import ARCHITECTURE, MANIFEST, TOKENIZER, Manifest
from trainables.support.cache import digest

_WINNER = "winner"
_LOADER = Path(__file__).with_name("peacock_loader.py")
_ALWAYS = (
    "mlflow",
    "torch",
    "numpy",
    "pandas",
    "pillow",
    "pydantic",
    "safetensors",
    "scipy",
    "cachetools",
    "charset-normalizer",
    "filelock",
)
_BY_FAMILY = {
    "huggingface": ("transformers",),
    "timm": ("timm", "torchvision"),
    "torchvision": ("torchvision",),
    "segmentation": ("torchvision",),
}
_PARAMS = (
    ("max_error", "double", None),
    ("coverage", "double", None),
    ("by_class", "boolean", False),
    ("unfamiliar", "boolean", False),
    ("costs", "string", None),
    ("threshold", "double", None),
    ("min_recall", "double", None),
    ("positive", "string", None),
    ("keep", "string", None),
)
"""The keywords of ``Bundle.decide``."""
_CELLS = {"category": "example", "date": "2000-01-01", "text": "A text to classify."}


def log_bundle(client: MlflowClient, parent: Run, store: Store) -> LoggedModel | None:
    """Each distinct bundle is logged once for each loader. An earlier winner may be in use, so it stays."""
    content = store.read(f"{BEST}/{MANIFEST}")
    suffix = content and digest(content.decode() + _LOADER.read_text("utf-8"))[:8]
    run_id, experiment_id = parent.info.run_id, parent.info.experiment_id
    model = None
    for own in client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'"):
        if own.name.endswith(f"-{suffix}"):
            model = own
        elif own.tags.get(_WINNER) == "true":
            client.set_logged_model_tags(own.model_id, {_WINNER: "false"})
    if not content:
        return None
    if model is None or model.status != LoggedModelStatus.READY:
        with tempfile.TemporaryDirectory() as scratch:
            manifest = save_model(store, path := Path(scratch, "model"))
            params = {"method": str(manifest.origin["method"]), "calibrator": manifest.calibrator.name}
            name = re.sub(r"[^\w+-]", "_", f"{params['method'][:100]}-{suffix}")
            model = model or client.create_logged_model(experiment_id, name, run_id, params=params)
            client.log_model_artifacts(model.model_id, str(path))
        outputs = parent.outputs.model_outputs if parent.outputs else []
        if model.model_id not in [output.model_id for output in outputs]:
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
        client.finalize_logged_model(model.model_id, LoggedModelStatus.READY)
    if model.tags.get(_WINNER) != "true":
        client.set_logged_model_tags(model.model_id, {_WINNER: "true"})
    return model


def save_model(store: Store, path: Path) -> Manifest:
    """Files that the user keeps in ``best/`` stay behind."""
    from mlflow import pyfunc  # slow to import

    with tempfile.TemporaryDirectory() as scratch:
        for name in (*stored_files(store, f"{BEST}/"), f"{BEST}/{MANIFEST}"):
            LocalStore(Path(scratch)).write(name, store.read(name) or b"")
        bundle = BundleFolder.open(Path(scratch, BEST))
        manifest = bundle.manifest()
        assert manifest.inputs is not None
        example = _example(manifest.inputs, bundle)
        pyfunc.save_model(
            path,
            loader_module=_LOADER.stem,
            data_path=bundle.path,
            code_paths=[str(Path(trainables.__file__).parent), str(_LOADER)],
            signature=_signature(example, manifest.inputs),
            input_example=example,
            pip_requirements=_requirements(manifest, bundle.path),
        )
    return manifest


def _requirements(manifest: Manifest, bundle: Path) -> list[str]:
    families = [member.model.name for member in manifest.members]
    backbones = [own for view in manifest.views.values() for own in view.backbone.networks if own.has_network]
    families += ["torchvision" if backbone.torchvision else "huggingface" for backbone in backbones]
    configs = [json.loads(path.read_bytes()) for path in (bundle / ARCHITECTURE).rglob("config.json")]
    if any("pretrained_cfg" in config or config.get("model_type") == "timm_wrapper" for config in configs):
        families.append("timm")
    if (bundle / TOKENIZER / "tokenizer_config.json").exists():
        families.append("huggingface")
    names = [*_ALWAYS, *(library for family in families for library in _BY_FAMILY.get(family, ()))]
    if manifest.inputs and manifest.inputs.of_backbone.kind == "texts":
        names.append("tokenizers")
    code = "\n".join(path.read_text("utf-8") for path in bundle.rglob("*.py"))  # plug-ins, or a function's network
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", code, re.MULTILINE)) - {"trainables", "peacock"}
    providers = packages_distributions() if imported else {}
    names += sorted(name for package in imported for name in providers.get(package, ()))
    return [f"{name}=={version(name).partition('+')[0]}" for name in dict.fromkeys(names)]


def _signature(example: Any, info: DataInfo) -> ModelSignature:
    """MLflow enforces a signature, and one that allows images as files would refuse them as arrays.

    It leaves the check to the model only where a private attribute says that the signature came from type hints.
    """
    area = info.shape[:2] if info.pixels else ()
    shapes = infer_signature(example, np.zeros((1, *area, len(info.classes))))
    signature = ModelSignature(shapes.inputs, shapes.outputs, ParamSchema([ParamSpec(*param) for param in _PARAMS]))
    signature._is_signature_from_type_hint = True
    return signature


def _example(info: DataInfo, bundle: BundleFolder) -> Any:
    """It is made up, so that none of the user's data is logged."""
    if info.kind == "texts":
        return ["A text to classify."]
    if info.kind == "images":
        Image.new("RGB", (8, 8), "grey").save(file := io.BytesIO(), "PNG")
        return [base64.b64encode(file.getvalue()).decode()]
    if encoding := bundle.preprocessing(info).encoding:
        return [{column.name: _CELLS.get(column.kind, 0.0) for column in encoding.columns}]
    return np.zeros((1, *info.shape), np.float32)
