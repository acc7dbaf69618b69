"""A bundle's files: the one reader, and beside it the one writer."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, load_file

from trainables.calibrators.base import Calibrator
from trainables.data.info import DataInfo
from trainables.data.tabular.encoding import COLUMNS, TableEncoding
from trainables.data.texts import VOCABULARY, Vocabulary, load_pretrained
from trainables.errors import InputError
from trainables.networks.base import Network
from trainables.networks.custom.source import CODE, holds_code
from trainables.parts.plugins import Plugin
from trainables.parts.registry import Method, is_built_in
from trainables.shipping.card import model_card
from trainables.shipping.contents import Contents
from trainables.shipping.evidence.drift import Profile
from trainables.shipping.evidence.familiarity import Familiarity
from trainables.shipping.evidence.guarantees import Guarantees
from trainables.shipping.evidence.seen import Seen
from trainables.shipping.inputs import Preprocessing
from trainables.shipping.manifest import ARCHITECTURE, MANIFEST, TOKENIZER, WEIGHTS, Manifest, Member
from trainables.shipping.model import Members, State
from trainables.support.tensor_files import from_bytes, to_bytes
from trainables.upgrade import load_plugin, upgraded_bundle
from trainables.views.features import FeatureStage

CALIBRATOR = "calibrator.safetensors"
PLUGINS = "plugins"
CARD = "model-card.md"
_EVIDENCE: dict[str, Callable[[State], Any]] = {
    "guarantees.safetensors": lambda tensors: Guarantees(**_arrays(tensors)),
    "familiarity.safetensors": lambda tensors: Familiarity(**tensors),
    "profile.safetensors": lambda tensors: Profile.from_arrays(_arrays(tensors)),
    "seen.safetensors": lambda tensors: Seen(**tensors),
}
"""How to read what ``certifying.py`` adds. Each file is named after its field in ``Contents``."""
ENTRIES = (MANIFEST, WEIGHTS, CALIBRATOR, TOKENIZER, ARCHITECTURE, PLUGINS, CARD, *_EVIDENCE)


@dataclass(frozen=True)
class BundleFolder:
    """Its files in today's form, whichever release wrote them."""

    path: Path
    upgraded: Mapping[str, bytes] = field(default_factory=dict)
    """Those that take the place of what is stored."""

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (path / MANIFEST).is_file():
            hint = f"Did you mean {path / 'best'}?" if (path / "best").is_dir() else "Give a sweep's best/ folder."
            raise InputError(f"{path} is not a bundle: it has no {MANIFEST}. {hint}")
        stored = cls(path)
        try:
            return replace(stored, upgraded=upgraded_bundle(stored.read, str(path / MANIFEST)))
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise stored._damaged(MANIFEST) from None
        except SafetensorError:
            raise stored._damaged("*.safetensors") from None

    def read(self, name: str) -> bytes | None:
        if name in self.upgraded:
            return self.upgraded[name]
        return (self.path / name).read_bytes() if (self.path / name).is_file() else None

    def manifest(self) -> Manifest:
        with self._parsing(MANIFEST):
            return Manifest.model_validate_json(self.read(MANIFEST) or b"")

    def state(self, name: str) -> State:
        with _loading(self.path / name):
            return load(self.upgraded[name]) if name in self.upgraded else load_file(self.path / name)

    def preprocessing(self, info: DataInfo) -> Preprocessing:
        encoding = None
        if info.from_table:
            with self._parsing(name := f"{TOKENIZER}/{COLUMNS}"):
                encoding = TableEncoding.model_validate_json(self.read(name) or b"")
        if (texts := info.of_backbone).kind != "texts":
            return Preprocessing(info, encoding=encoding)
        if vocabulary := self.read(f"{TOKENIZER}/{VOCABULARY}"):
            return Preprocessing(info, Vocabulary(vocabulary.decode(), texts.shape[0]), encoding)
        return Preprocessing(info, load_pretrained(self.path / TOKENIZER, texts.shape[0]), encoding)

    def descriptions(self) -> dict[str, bytes]:
        """A hidden file is what a killed write has left."""
        folders = (TOKENIZER, ARCHITECTURE)
        paths = [path for name in folders for path in (self.path / name).rglob("[!.]*") if path.is_file()]
        stored = {path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths}
        return stored | {name: content for name, content in self.upgraded.items() if name.startswith(folders)}

    def evidence(self) -> dict[str, Any]:
        """Whichever of it is there."""
        found = {}
        for name, build in _EVIDENCE.items():
            if (content := self.read(name)) is not None:
                with self._parsing(name):
                    found[Path(name).stem] = build(load(content))
        return found

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, SafetensorError, ValueError, TypeError, KeyError):
            raise self._damaged(name) from None

    def _damaged(self, name: str) -> InputError:
        return InputError(f"{self.path / name} is damaged. Copy the bundle again.")


def read_manifest(path: Path) -> Manifest:
    return BundleFolder.open(path).manifest()


def read_bundle(path: Path, device: str = "cpu", trust_plugins: bool = False) -> Contents:
    folder = BundleFolder.open(path)
    manifest = folder.manifest()
    code = [path / PLUGINS] if manifest.plugins else []
    code += [path / ARCHITECTURE / CODE] if holds_code(path / ARCHITECTURE) else []
    if code and not trust_plugins:
        raise InputError(
            f"Loading this bundle runs the code in {' and '.join(map(str, code))}. Read it, then add --trust-plugins "
            "(in Python, trust_plugins=True)."
        )
    plugins = [Plugin.read(path / PLUGINS / name) for name in manifest.plugins]
    for plugin in plugins:
        load_plugin(plugin)
    try:
        place = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device '{device}' ({str(error).splitlines()[0]}). Try cpu.") from None
    weights = folder.state(WEIGHTS) if manifest.inputs else {}
    contents = assemble(manifest, weights, folder.state(CALIBRATOR), folder, plugins)
    return replace(contents, members=contents.members.to(place), device=place, **folder.evidence())


def assemble(
    manifest: Manifest, weights: State, calibration: State, folder: BundleFolder, plugins: Sequence[Plugin]
) -> Contents:
    """On the CPU. Of ``folder`` it needs only the tokenizer and the architecture, which libraries read from files."""
    part = manifest.calibrator
    with torch.random.fork_rng(devices=[]):
        calibrator = Calibrator.named(part.name)(len(manifest.classes), manifest.features, **part.options)
        with _loading(folder.path / CALIBRATOR):
            calibrator.load_state_dict(calibration)
        with _loading(folder.path / WEIGHTS):
            members = Members(manifest, weights, folder.path)
            if strays := weights.keys() - members.state().keys():
                raise RuntimeError(f"no member has {min(strays)}")
    preprocess = folder.preprocessing(manifest.inputs) if manifest.inputs else None
    return Contents(manifest, members.eval(), calibrator.eval(), preprocess, folder.descriptions(), plugins)


def bundle_files(contents: Contents) -> dict[str, bytes]:
    """By name, as ``read_bundle`` reads them."""
    manifest = contents.manifest
    models = manifest.members if manifest.inputs else ()
    # It holds no more code than it needs, since loading any takes the user's trust.
    homes = {Method.named(part.name).__module__ for part in (manifest.calibrator, *(own.model for own in models))}
    homes |= {type(inner).__module__ for inner in contents.calibrator.modules()}  # one calibrator can follow another
    plugins = [plugin for plugin in contents.plugins if plugin.module in homes]
    contents = contents.stating(
        members=tuple(map(_without_paths, models)) or manifest.members,
        views={name: _without_path_or_notes(view) for name, view in manifest.views.items()},
        plugins=tuple(plugin.filename for plugin in plugins),
    )
    files = {**_fitted_files(contents), **contents.descriptions}
    files |= {f"{PLUGINS}/{plugin.filename}": plugin.source.encode() for plugin in plugins}
    for name in _EVIDENCE:
        if (evidence := getattr(contents, Path(name).stem)) is not None:
            files[name] = to_bytes(_tensors(evidence))
    files[CARD] = model_card(contents).encode(errors="replace")
    return files | {MANIFEST: contents.manifest.model_dump_json(indent=1).encode()}


def with_stored_evidence(contents: Contents, read: Callable[[str], bytes | None]) -> Contents:
    """If a stored bundle is the same model, what it keeps of its data. Measuring that again can take minutes."""
    is_same = all(read(name) == content for name, content in _fitted_files(contents).items())
    stored = {name: from_bytes(read(name)) for name in _EVIDENCE}
    if not (is_same and all(stored.values())):
        return contents
    return replace(contents, **{Path(name).stem: _EVIDENCE[name](tensors) for name, tensors in stored.items()})


def _fitted_files(contents: Contents) -> dict[str, bytes]:
    files = {CALIBRATOR: to_bytes(contents.calibrator.state_dict())}
    return files | ({WEIGHTS: to_bytes(contents.members.state())} if contents.manifest.inputs else {})


def _without_paths(member: Member) -> Member:
    """A bundle holds its weights, so the last part of a path is enough to say where they came from."""
    model, family = member.model, Method.named(member.model.name)
    if not (issubclass(family, Network) and is_built_in(family)):
        return member
    weights = family(**model.options).local_weights()
    paths = {name: Path(value) for name, value in model.options.items() if isinstance(value, str)}
    short = {name: path.name for name, path in paths.items() if path == weights or path.is_absolute()}
    return member.model_copy(update={"model": model.model_copy(update={"options": model.options | short})})


def _without_path_or_notes(view: FeatureStage) -> FeatureStage:
    first, *others = (
        own.model_copy(update={"name": Path(own.name).name}) if own.is_local else own for own in view.backbone.networks
    )
    backbone = first.model_copy(update={"beside": tuple(others)})
    encoded = view.features.encoded.replace(view.backbone.names, backbone.names)
    features = view.features.model_copy(update={"encoded": encoded, "notes": ()})
    return view.model_copy(update={"backbone": backbone, "features": features})


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, RuntimeError, KeyError, TypeError) as error:
        advice = "Copy the bundle again."
        if "Missing key" in str(error) and (path.parent / ARCHITECTURE).exists():
            advice += " If it is whole, install the transformers that made it, since a release can rename tensors."
        raise InputError(f"Cannot load {path} ({str(error)[:200]}). {advice}") from None


def _arrays(tensors: State) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def _tensors(evidence: Guarantees | Familiarity | Profile | Seen) -> State:
    if isinstance(evidence, Profile):
        return {name: torch.from_numpy(array) for name, array in evidence.arrays().items()}
    return {own.name: torch.as_tensor(getattr(evidence, own.name)) for own in fields(evidence)}
