"""What format 1 stored in a bundle: copies of one network or none, and less about its held-out examples."""

import json
from typing import TYPE_CHECKING

from trainables.upgrade.folders import PLAIN
from trainables.upgrade.stored import Document, Read

if TYPE_CHECKING:
    import numpy as np

_WEIGHTS = "model.safetensors"
_LAST_LINEAR_LAYER = -1
_UNKNOWN_ROWS = 200
_QUANTILES = (0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 1)
_JITTER = 1e-4
_FINAL_SIGMA = r"\p{Cased}\p{Case_Ignorable}*\K\x{3A3}(?!\p{Case_Ignorable}*\p{Cased})"
_WORD_OR_MARK = r"[\p{L}\p{N}_]+|[^\s\x1c-\x1f]"


def upgrade_members(manifest: Document, read: Read) -> dict[str, bytes]:
    """Lists the members, and names the weights after them. Without a model, it calibrated another model's scores."""
    model, stage = manifest.pop("model", None), manifest.pop("stage", None)
    head, watched = manifest.pop("head", None), manifest.pop("watched", None)
    count, shares_backbone = manifest.pop("members", 1), manifest.pop("shares_backbone", True)
    channels_last = manifest.pop("channels_last", True)
    scores = {name: manifest.pop(name) for name in ("takes", "reading", "zeros") if name in manifest}
    if model is None:
        manifest["members"] = [{"model": {"name": "scores", "options": scores}}]
        return {}

    numbers = [f"{number}." for number in range(count)] if count > 1 else [""]
    if stage is None:
        views = {}
        members = dict.fromkeys(numbers, "inputs")
        if count > 1:  # only the watched layer was named, as the first member's
            head = watched and watched.partition(".")[2]
        elif head is None:
            head = _LAST_LINEAR_LAYER
    else:
        stage["backbone"] |= PLAIN
        head = head and head.partition(".")[2]
        if shares_backbone:
            views = {"": "features"}
            members = {f"head.{number}": "features" for number in numbers}
        else:
            views = {number: f"finetuned-{place}" for place, number in enumerate(numbers)}
            members = {f"{number}head.": view for number, view in views.items()}
    manifest["views"] = dict.fromkeys(views.values(), stage)
    manifest["members"] = [
        {"model": model, "view": view, "head": head, "channels_last": channels_last} for view in members.values()
    ]
    prefixes = {old: f"members.{number}." for number, old in enumerate(members)}
    return _renamed_weights(read, prefixes | {old: f"views.{view}." for old, view in views.items()})


def upgrade_evidence(manifest: Document, read: Read) -> dict[str, bytes]:
    """It kept one row of each group, and no profile. One is made from the confidences and distances that it has.

    Its first bundles had no class frequencies.
    """
    import numpy as np
    from safetensors.numpy import load, save

    origin = manifest.get("origin", {})
    sizes = (manifest.get("inputs") or {}).get("sizes", {})
    manifest["priors_from"] = origin.get("fitted_on") or sizes.get("val") or _UNKNOWN_ROWS
    if manifest.get("inputs") and not manifest.get("priors"):
        trained_on = np.maximum(manifest["inputs"]["class_counts"], 1)
        manifest["priors"] = (trained_on / trained_on.sum()).tolist()
    classes = range(len(manifest["classes"]))
    files = {}
    profile: dict[str, np.ndarray] = {}
    counts = None
    if content := read("guarantees.safetensors"):
        rows = load(content)
        files["guarantees.safetensors"] = save(rows | {"groups": np.arange(len(rows["labels"]))})
        if "trial" in origin and len(rows["labels"]) < sizes["test"]:
            manifest["guaranteed_for"] = "groups"
        counts = np.bincount(rows["labels"], minlength=len(classes))
        profile |= _block("confidence", [rows["confidence"][rows["labels"] == label] for label in classes])
    if content := read("familiarity.safetensors"):
        own = load(content)
        files["familiarity.safetensors"] = save(own | {"directions": np.empty((own["known"].shape[1], 0), np.float32)})
        distances = own["usual"] / (np.sqrt(own["known"].var(0).sum()) or 1)
        if counts is None:
            counts = np.full(len(classes), len(distances) / len(classes))
        profile |= _block("distance", [distances for _ in classes])  # their labels were not kept
    if counts is not None:
        crowding = sizes["test"] / counts.sum() if "guaranteed_for" in manifest else 1
        profile |= {"counts": counts * crowding, "expected": counts / counts.sum(), "crowding": np.array([crowding])}
        files["profile.safetensors"] = save(profile | {"repeats_by_nature": np.array([False])})
    return files


def upgrade_vocabulary(read: Read) -> dict[str, bytes]:
    """The first text bundles kept a list of words, which they found with Python's ``str.lower`` and ``re``."""
    if not (content := read("tokenizer/words.json")):
        return {}
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

    words = ["[PAD]", "[UNK]", *json.loads(content)]
    # Half of a surrogate pair could be a word. Escaped, it keeps its number and matches nothing.
    numbers = {word.encode(errors="backslashreplace").decode(): number for number, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordLevel(numbers, "[UNK]"))
    final_sigma = normalizers.Replace(Regex(_FINAL_SIGMA), "\u03c2")
    tokenizer.normalizer = normalizers.Sequence([final_sigma, normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD_OR_MARK), "removed", invert=True)
    return {"tokenizer/vocabulary.json": tokenizer.to_str().encode()}


def _renamed_weights(read: Read, prefixes: dict[str, str]) -> dict[str, bytes]:
    """The first of ``prefixes`` that starts a tensor's name is replaced."""
    from safetensors.torch import load, save

    def renamed(name: str) -> str:
        return next((new + name.removeprefix(old) for old, new in prefixes.items() if name.startswith(old)), name)

    content = read(_WEIGHTS)
    return {_WEIGHTS: save({renamed(name): tensor for name, tensor in load(content).items()})} if content else {}


def _block(name: str, by_class: list["np.ndarray"]) -> dict[str, "np.ndarray"]:
    """A profile's arrays for one measure: its cuts, and the share of each class's rows that falls below each."""
    import numpy as np

    values = np.concatenate(by_class).astype(np.float64)
    ladder = np.append(values.min() - _JITTER, np.quantile(values, _QUANTILES, method="lower") + _JITTER)
    cuts = ladder[np.diff(ladder, prepend=-np.inf) > _JITTER]
    shares = np.array([(own[:, None] <= cuts).sum(0) / max(1, len(own)) for own in by_class], np.float32)
    return {f"{name}.columns": np.zeros(len(cuts), np.int64), f"{name}.cuts": cuts, f"{name}.shares": shares}
