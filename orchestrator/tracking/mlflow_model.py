"""Logs ``best/`` as an MLflow model, with the code that loads it."""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from mlflow import MlflowClient

import trainables
from orchestrator.store.bundles import stored_files
from orchestrator.store.files import LocalStore, Store
from orchestrator.store.folder import BEST
from trainables.networks.custom.source import libraries_of
from trainables.shipping.format import read_manifest
from trainables.shipping.manifest import ARCHITECTURE, MANIFEST, TOKENIZER, Manifest
from trainables.support.cache import digest

_LOGGED = "peacock.model"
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


def log_bundle(client: MlflowClient, run_id: str, store: Store) -> str | None:
    """The model's URI. Each distinct bundle is logged once for each loader, under a name of its own."""
    content = store.read(f"{BEST}/{MANIFEST}")
    if content is None:
        return None
    name = f"model-{digest(content.decode() + _LOADER.read_text('utf-8'))[:8]}"
    if client.get_run(run_id).data.tags.get(_LOGGED) != name:
        with tempfile.TemporaryDirectory() as scratch:
            save_model(store, Path(scratch, name))
            client.log_artifacts(run_id, str(Path(scratch, name)), name)
        client.set_tag(run_id, _LOGGED, name)
    return f"runs:/{run_id}/{name}"


def save_model(store: Store, path: Path) -> None:
    """Files that the user keeps in ``best/`` stay behind."""
    from mlflow import pyfunc  # slow to import

    from orchestrator.tracking.mlflow_signature import described

    with tempfile.TemporaryDirectory() as scratch:
        for name in (*stored_files(store, f"{BEST}/"), f"{BEST}/{MANIFEST}"):
            LocalStore(Path(scratch)).write(name, store.read(name) or b"")
        bundle = Path(scratch, BEST)
        manifest = read_manifest(bundle)
        assert manifest.inputs is not None
        signature, example = described(manifest.inputs, bundle)
        pyfunc.save_model(
            path,
            loader_module=_LOADER.stem,
            data_path=bundle,
            code_paths=[str(Path(trainables.__file__).parent), str(_LOADER)],
            signature=signature,
            input_example=example,
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _libraries(manifest, bundle)],
        )


def _libraries(manifest: Manifest, bundle: Path) -> list[str]:
    families = [member.model.name for member in manifest.members]
    families += ["torchvision" if view.backbone.torchvision else "huggingface" for view in manifest.views.values()]
    configs = [json.loads(path.read_bytes()) for path in (bundle / ARCHITECTURE).rglob("config.json")]
    if any("pretrained_cfg" in config or config.get("model_type") == "timm_wrapper" for config in configs):
        families.append("timm")
    if (bundle / TOKENIZER / "tokenizer_config.json").exists():
        families.append("huggingface")
    names = [*_ALWAYS, *(library for family in families for library in _BY_FAMILY.get(family, ()))]
    if manifest.inputs and manifest.inputs.kind == "texts":
        names.append("tokenizers")
    return list(dict.fromkeys([*names, *libraries_of(bundle / ARCHITECTURE)]))
