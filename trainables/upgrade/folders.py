"""What format 1 stored in a sweep's folder, and in config files.

Its setting ``rule`` was 1 or 2. Rule 2 ranked as today, within margins that made no allowance for chance. Folders
from before there was a choice followed rule 1. Every trial was a network, whose other forms were optional fields.
"""

import json
from contextlib import suppress

from trainables.upgrade.stored import Document, Read

_RULE_1_IGNORED = {"shift_weight": 1, "clean_margin": None, "auto_calibrators": False}
"""What it did, whatever the settings said."""
_RULE_1_DEFAULTS = {"accuracy_margin": 0.02, "extras": [], "max_members": 1}
_RULE_2 = {"objective": [], "shift_weight": 0.5, "clean_margin": 0.01, "auto_calibrators": True} | dict.fromkeys(
    _RULE_1_DEFAULTS
)
PLAIN = {"processor": "plain", "pooling": "plain"}
"""It normalised and pooled for every backbone alike."""
# The options that came later, each with the value under which a stored trial is the same trial.
_OF_TRAINING = {
    "augmentation": "none",
    "ema": False,
    "layers": "all",
    "micro_batch": None,
    "mirror": False,
    "warmup_epochs": 0,
}
_OF_BACKBONE: Document = {"beside": []}
_OF_FILES = {
    "text_with_columns": False,
    "combined_labels": True,
    "mean": [],
    "std": [],
    "class_order": [],
    "afresh": False,
}
_OF_PARTS: dict[str, Document] = {"maxent": {"symmetric": True}, "huggingface": {"processor": "plain"}}


def upgrade_folder(identity: Document, config: Document) -> None:
    """Adds to ``identity["settled"]``. Rule 1 ranked by ECE wherever it ranked on shifted data."""
    settled = identity["settled"]
    settled["seeds"] = 1  # however cheap its trials are
    settled["learners"] = ["network"]
    if adats := config.get("options", {}).get("adats"):
        settled["options"] = {"adats": {"temperature_widths": [128, 128]} | adats}
    if "data" in config:
        settled["data"] = {"name": config["data"]["name"], **settled.get("data", {}), "keep_copies_together": False}
        settled["data"]["val_corruptions"] = "assorted"
        settled["data"]["cross_fit_below"] = config["data"].get("cross_fit_below", 0)
        settled["data"] |= _OF_FILES if config["data"]["name"] == "files" else {}
    if config.get("training", {}).get("flip"):
        settled["training"] = settled.get("training", {}) | {"mirror": False}
    if backbone := config.get("backbone"):
        settled["backbone"] = _OF_BACKBONE | backbone | PLAIN
        if config["data"]["name"] == "files":
            settled["data"]["min_image_size"] = 0
    if config.get("model", {}).get("name") == "huggingface":
        settled["model"] = config["model"] | {"processor": "plain"}
    if len(identity["data"]["classes"]) == 2:  # only ``calibrate`` tried these unasked
        settled["skip_calibrators"] = ["platt", "beta", "isotonic"]
    settled |= {"clean_margin": 0.01, "accuracy_margin": _accuracy_margin(config)}
    if config.get("rule", 1) == 1:
        is_shifted = "val_shift" in identity["data"]["sizes"] and config.get("select_on") != "val"
        settled |= _RULE_1_IGNORED | _RULE_1_DEFAULTS | {"objective": ["ece"] if is_shifted else []}


def upgrade_config(settings: Document, is_format_1: bool) -> None:
    """A file that a user typed has no version. One that does not tell whether its data is shifted leaves the objective
    to the folder."""
    screen, training = settings.get("screen"), settings.get("training")
    if is_format_1 and isinstance(screen, dict) and screen.get("trunk") == 0.75:  # the default for a shared trunk
        settings["screen"] = {key: value for key, value in screen.items() if key != "trunk"}
    if is_format_1 and isinstance(training, dict) and "keep" in training:  # a sweep wrote it, perhaps without layers
        settings["training"] = {"layers": "all", "mirror": False, **training}
    if is_format_1 and isinstance(data := settings.get("data"), dict) and data.get("name") == "files":
        settings["data"] = _OF_FILES | data
    if is_format_1 and isinstance(backbone := settings.get("backbone"), dict):
        settings["backbone"] = _OF_BACKBONE | backbone
    rule = settings.pop("rule") if settings.get("rule") in (1, 2) else None
    if (rule == 1 or (rule is None and is_format_1)) and not settings.get("objective"):
        settings.pop("objective", None)
    if rule == 2:  # it moved a folder on from rule 1
        settings |= _RULE_2 | settings
        if settings["accuracy_margin"] is None:
            settings["accuracy_margin"] = _accuracy_margin(settings)
    if rule == 1:
        settings |= _RULE_1_IGNORED | {key: own for key, own in _RULE_1_DEFAULTS.items() if settings.get(key) is None}
        data = settings.get("data")
        has_shift = isinstance(data, dict) and data.get("val_shift")
        if (settings.get("select_on") or (has_shift and "val_shift")) == "val_shift":
            settings.setdefault("objective", ["ece"])


def _accuracy_margin(settings: Document) -> float:
    """Rule 2's default, which was wider for a user who had asked for a trade."""
    is_proper = settings.get("objective") in (None, [], "nll", ["nll"], "brier", ["brier"])
    return 0.005 if is_proper and settings.get("select_on") != "val_shift" else 0.02


def upgrade_plan(plan: Document, read: Read) -> None:
    """It did not name its winner. The summary does, and without that the bundle."""
    plan["objective"] = {key: own for key, own in dict(plan["objective"]).items() if key != "rule"}
    if not plan["complete"] or "winner" in plan:
        return
    with suppress(ValueError, KeyError, TypeError):
        if content := read("summary.json"):
            summary = json.loads(content)
            if summary["study"] == plan["study"]:
                plan["winner"] = summary["winner"]["method"], summary["winner"]["calibrator"]
        elif content := read("best/bundle.json"):
            manifest = json.loads(content)
            plan["winner"] = manifest["origin"]["method"], manifest["calibrator"]["name"]


def upgrade_record(record: Document) -> None:
    """A screened trial branched from a trunk that it shared, so it stands as the pruned start of the whole training."""
    spec = record["spec"]
    if "recipe" not in spec:
        return
    if spec.get("branch"):
        record["status"] = "pruned"
    record["spec"] = {"members": list(map(_trial, spec["members"]))} if spec.get("members") else _trial(spec)


def _trial(spec: Document) -> Document:
    for part in (spec["model"], *spec["recipe"]["losses"]):
        part["options"] = _OF_PARTS.get(part["name"], {}) | part["options"]
    trainings = {key: _OF_TRAINING | spec[key] for key in ("training", "head_training") if spec.get(key)}
    options = {"model": spec["model"], "recipe": spec["recipe"], **trainings}
    learner = {"name": "finetune" if "head_training" in trainings else "network", "options": options}
    return {"data": spec["data"], "learner": learner, "seed": spec["seed"]}
