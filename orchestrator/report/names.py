"""Methods, calibrators and places as a sentence names them. Tables keep the names that flags and files use."""

from collections.abc import Sequence

from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from trainables.criterion.recipe import PEACOCK
from trainables.learners.trial import Blend
from trainables.metrics.names import GENERATED_SPLITS, shift_groups
from trainables.support.wording import counted

_CALIBRATORS = {
    "none": "no calibrator",
    "temperature": "temperature scaling",
    "shift-temperature": "a temperature fitted on clean and shifted data",
    "input-temperature": "a temperature for each input",
    "adats": "AdaTS",
    "platt": "Platt scaling",
    "beta": "beta calibration",
    "isotonic": "isotonic regression",
    "dirichlet": "Dirichlet calibration",
    "vector": "vector scaling",
    "structured-vector": "structured vector scaling",
    "structured-matrix": "structured matrix scaling",
    "curve": "a rising curve and matrix scaling",
    "current": "the bundle's own calibrator",
    "adjusted": "a new temperature after the bundle's own calibrator",
}
_LEARNERS = {
    "boosting": "gradient-boosted trees",
    "forest": "a forest of randomised trees",
    "embedded": "a bag of small networks",
    "columns": "small networks that ignore the texts",
    "kernel": "kernel regression",
    "linear": "logistic regression",
    "words": "a linear model of the words",
}
_PARTS = {
    "adafocal": "AdaFocal",
    "dual": "dual focal loss",
    "maxent": "MaxEnt",
    "cpc": "CPC",
    "rankmixup": "RankMixup",
    "acls": "ACLS",
    "adats": "AdaTS",
    "focal": "focal loss",
    "flsd": "sample-dependent focal loss",
    "ls": "label smoothing",
    "brier": "the Brier loss",
    "mdca": "MDCA",
    "dca": "DCA",
    "mmce": "MMCE",
    "augmix": "AugMix",
    "trivialaugment": "TrivialAugment",
    "ema": "weight averaging",
}


def joined(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def calibrator_name(calibrator: str) -> str:
    return _CALIBRATORS.get(calibrator, f"the calibrator {calibrator}")


def part_name(name: str) -> str:
    """Of a loss, an augmentation or a component."""
    return _PARTS.get(name, name)


def model_name(candidate: Candidate) -> str:
    count = len(candidate.members)
    if isinstance(candidate.spec, Blend):
        return f"a blend of {count} models"
    if not candidate.is_network:
        return _LEARNERS.get(candidate.learner.model.name, f"the learner {candidate.method}")
    if len({member.method for member in candidate.members}) > 1:
        return f"an ensemble of {count} networks trained in different ways"
    return f"{f'an ensemble of {count} networks' if count else 'a network'} trained with {_training(candidate)}"


def _training(candidate: Candidate) -> str:
    components = candidate.learner.recipe.components
    parts = ["Peacock's five losses"] if components == PEACOCK else [*map(part_name, components)] or ["cross-entropy"]
    parts += map(part_name, candidate.spec.extras)
    parts += ["the settings that the search found"] * ("search-" in candidate.method)
    return joined([*parts, *["fine-tuning"] * candidate.is_finetuned])


def real_sites(outcome: Outcome) -> list[str]:
    """The shifted splits that Peacock did not generate."""
    splits = shift_groups(outcome.data.sizes).get("shift", [])
    return [] if set(splits) == set(GENERATED_SPLITS) else splits


def site_name(split: str) -> str:
    return split.removeprefix("shift/")


def counted_sites(outcome: Outcome) -> str:
    """A split with a further part to its name is a corruption at one severity, and no site."""
    sites = real_sites(outcome)
    return counted(len(sites), "shifted set" if any("/" in site_name(split) for split in sites) else "site")


def place(outcome: Outcome, split: str) -> str:
    """For the middle of a sentence."""
    sites = real_sites(outcome)
    if split == "test":
        return "on test data"
    if split not in outcome.reported:
        return f"on {site_name(split)}"
    if split == "generated" or not sites:
        return "under generated corruptions"
    return f"on {site_name(sites[0])}" if len(sites) == 1 else f"over the {counted_sites(outcome)}"
