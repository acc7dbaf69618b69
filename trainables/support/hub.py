"""Files of a Hugging Face model, from this machine's cache or else from the hub."""

import json
import logging
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from textwrap import shorten

from trainables.errors import Unavailable
from trainables.support.cache import digest, file_checksum
from trainables.support.lazy import require

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_LONGEST_REASON = 240
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_DESCRIPTIONS = ("*.json", "*.txt", "*.model")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_MODULE_FILES = "[0-9]_*/*"
"""sentence-transformers keeps its pooling in numbered folders."""
_DECISIVE = (*PROCESSOR_FILES, "tokenizer_config.json", "modules.json", _MODULE_FILES)
"""Without these a model still loads, and computes something else."""


class Incomplete(Unavailable):
    """Part of the model is on this machine."""


def snapshot(name: str, revision: str | None, announce: Callable[[str], None] = logging.info) -> Path:
    """The folder of one revision, which is named after its commit.

    Other programs leave part of a model in the cache, so the hub is asked once what belongs to it.
    """
    hub = require("huggingface_hub")
    folder = _cached(name, revision)
    revision = folder.name if folder else revision
    try:
        with hub.utils.disable_progress_bars():
            listed = hub.snapshot_download(
                name, revision=revision, dry_run=True, allow_patterns=[*_DESCRIPTIONS, *_WEIGHTS, _MODULE_FILES]
            )
        wanted = _wanted(file.filename for file in listed)
        if absent := [file for file in listed if file.will_download and file.filename in wanted]:
            megabytes = sum(file.file_size or 0 for file in absent) / 1e6
            commit = absent[0].commit_hash[:7]
            announce(f"Downloading {name} at {commit} ({megabytes:,.0f} MB) from {hub.constants.ENDPOINT}, once.")
        with nullcontext() if absent else hub.utils.disable_progress_bars():
            return Path(hub.snapshot_download(name, revision=revision, allow_patterns=wanted))
    except Exception as error:  # offline mode, refusals and broken connections have no common class
        if folder and not _lacking(name, folder):
            return folder
        cause = error.__cause__ or error
        reason = shorten(f"{type(cause).__name__}: {cause}", _LONGEST_REASON, placeholder=" ...")
        if folder:
            raise Incomplete(
                f"{name} lacks {_lacking(name, folder)} on this machine, and cannot be downloaded ({reason}). Run this "
                "once with a network, or copy the whole model to a folder and give that as backbone.name."
            ) from None
        raise Unavailable(f"{name} is not on this machine, and cannot be downloaded ({reason}).") from None


def local_copy(name: str, revision: str | None, announce: Callable[[str], None] = logging.info) -> Path:
    """Like ``snapshot``, but a copy that has weights and a tokenizer or processor needs no network."""
    folder = _cached(name, revision)
    return folder if folder and not _lacking(name, folder) else snapshot(name, revision, announce)


def checksum(*folders: Path, patterns: Iterable[str] = ("*",)) -> str:
    """What a commit is to a model on the hub."""
    paths = (path for folder in folders for path in sorted(folder.iterdir()))
    return digest([file_checksum(path) for path in paths if path.is_file() and _matches(path.name, patterns)])


def tokenizer_checksum(folder: Path) -> str:
    return checksum(folder, patterns=_DESCRIPTIONS)


def is_timm(folder: Path) -> bool:
    """Its ``config.json`` describes its processor too."""
    return "pretrained_cfg" in json.loads((folder / "config.json").read_bytes())


def _cached(name: str, revision: str | None) -> Path | None:
    with suppress(ValueError):  # no name that the hub allows, as the download will say
        if isinstance(
            config := require("huggingface_hub").try_to_load_from_cache(name, "config.json", revision=revision), str
        ):
            return Path(config).parent
    return None


def _wanted(listed: Iterable[str]) -> list[str]:
    """Those of the model itself, with its weights in one format."""
    paths = [PurePosixPath(file) for file in listed if "/" not in file or fnmatch(file, _MODULE_FILES)]
    safe = {path.parent for path in paths if fnmatch(path.name, _WEIGHTS[0])}
    return [
        str(path)
        for path in paths
        if _matches(path.name, _DESCRIPTIONS + (_WEIGHTS[:1] if path.parent in safe else _WEIGHTS))
    ]


def _lacking(name: str, folder: Path) -> str | None:
    """As far as this machine can tell: by the hub's list of files if it has that, and by what any model needs."""
    hub = require("huggingface_hub")
    with suppress(hub.errors.CachedRepoTreeNotFoundError):
        for file in _wanted(file.path for file in hub.get_cached_repo_tree(name, revision=folder.name)):
            if _matches(file, _DECISIVE) and not (folder / file).exists():
                return file
    present = [path.name for path in folder.iterdir() if path.exists()]
    if not any(_are_all_shards([Path(file).stem for file in present if fnmatch(file, kind)]) for kind in _WEIGHTS):
        return "its weights"
    has_tokenizer = "tokenizer_config.json" in present and any(_matches(file, _VOCABULARIES) for file in present)
    has_processor = any(file in present for file in PROCESSOR_FILES) or is_timm(folder)
    return None if has_tokenizer or has_processor else "its tokenizer or image processor"


def _are_all_shards(stems: list[str]) -> bool:
    """Shards end in their count, as ``model-00002-of-00003`` does."""
    return any(len(stems) >= int(stem.partition("-of-")[2] or 1) for stem in stems)


def _matches(file: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(file, pattern) for pattern in patterns)
