"""What the runs can be filtered by. What can change after training is a tag, because MLflow's parameters cannot."""

from collections.abc import Mapping
from typing import Any

from orchestrator.store.records import Record
from search_spaces.documents import flattened
from trainables.criterion.recipe import POST_HOC_COMPONENT, TRAINING_COMPONENTS

_DIFFER_BY_TRIAL = ("components", "weighter", "options", "model", "training")


def as_text(settings: Mapping[str, Any]) -> dict[str, str]:
    flat = flattened(settings)
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in flat.items()}


def trial_parameters(record: Record, config: Mapping[str, Any]) -> dict[str, str]:
    spec = record.spec
    recipe = spec.learner.recipe
    active = spec.active("none")
    own = {
        **{name: name in active for name in (*TRAINING_COMPONENTS, *active)},
        "members": len(spec.trials),
        "components": spec.label("none"),
        "seed": spec.seed,
        "stage": "sweep" if record.stage == "screen" else record.stage,  # a leader goes on in the same run
        "weighter": recipe.weighter.name if recipe.weighter else "none",
        "model": spec.learner.model.name,
    }
    shared = {name: value for name, value in config.items() if name not in _DIFFER_BY_TRIAL}
    return as_text(shared) | as_text(own) | as_text(spec.learner.settings)


def trial_tags(record: Record) -> dict[str, str]:
    tags = as_text({name: calibration.part.options for name, calibration in record.calibrations.items()})
    tags |= as_text({POST_HOC_COMPONENT: bool(record.scores(POST_HOC_COMPONENT))})
    tags |= {"method": record.method, "study": record.study, "status": record.status}
    if record.status == "failed":
        tags["failure"] = record.failures[-1].message[:1000]
    return tags
