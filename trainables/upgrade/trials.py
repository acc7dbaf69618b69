"""What format 1 stored about a trial. Every one was a network, and its other forms were optional fields."""

from trainables.upgrade.stored import Document

# The options that came later, each with the value under which a stored trial is the same trial.
_OF_TRAINING = {"augmentation": "none", "ema": False, "layers": "all", "micro_batch": None}
_OF_PARTS: dict[str, Document] = {"maxent": {"symmetric": True}, "huggingface": {"processor": "plain"}}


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
