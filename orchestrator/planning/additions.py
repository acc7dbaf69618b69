"""What a sweep tries without being asked, where the data and the network allow it."""

from orchestrator.folder.records import Stage
from search_spaces.settings import Settings
from trainables.augmentations.base import Augmentation
from trainables.calibrators.base import Calibrator
from trainables.data.info import DataInfo
from trainables.training.setup import Setup
from trainables.training.spec import EMA


def can_augment(data: DataInfo) -> bool:
    return data.kind == "images" and not data.pixels


def extras_for(settings: Settings, data: DataInfo) -> tuple[str, ...]:
    """Each is tried on the finalists and the baseline. A linear head has one optimum, so averaging adds nothing."""
    if settings.extras is not None:
        return settings.extras
    if data.encoded:
        return ()
    augments = can_augment(data) and settings.training.augmentation == "none"
    return (*(Augmentation.registered() if augments else ()), *([] if settings.training.ema else [EMA]))


def unasked_calibrators(settings: Settings, setup: Setup, stage: Stage) -> list[str]:
    if not settings.auto_calibrators:
        return []
    data = setup.data
    wanted = ["every trial"]
    if stage == "final":
        wanted += ["finalists", "real shift"] if settings.data.get("val_shift") else ["finalists"]

    def is_possible(kind: type[Calibrator]) -> bool:
        has_data = set(kind.fitted_on) <= set(data.sizes) and kind.suits(data.rows("calib"), len(data.classes))
        return has_data and not (kind.needs_features and setup.anatomy.head is None)

    kinds = sorted(Calibrator.registered().values(), key=lambda kind: kind.complexity)
    return [kind.name for kind in kinds if kind.tried_on in wanted and is_possible(kind)]
