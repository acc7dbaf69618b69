"""Find the calibration methods to train a classifier with, and get the calibrated model.

The names in ``__all__`` are the supported API. docs/python.md shows how to use them.
"""

from typing import TYPE_CHECKING

from trainables import __version__
from trainables.support.lazy import lazy_exports

if TYPE_CHECKING:
    from orchestrator.api.calibrating import CalibrationResult, calibrate
    from orchestrator.api.results import SweepResult, load_sweep
    from orchestrator.api.sweeping import sweep
    from orchestrator.errors import SweepStopped
    from orchestrator.results.ranking import Candidate
    from trainables.data.info import DataInfo
    from trainables.errors import InputError
    from trainables.losses.base import BaseLoss
    from trainables.parts.options import Choice
    from trainables.shipping.bundle import Bundle, load_bundle


__all__ = [
    "BaseLoss",
    "Bundle",
    "CalibrationResult",
    "Candidate",
    "Choice",
    "DataInfo",
    "InputError",
    "SweepResult",
    "SweepStopped",
    "__version__",
    "calibrate",
    "load_bundle",
    "load_sweep",
    "sweep",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "BaseLoss": "trainables.losses.base",
        "Bundle": "trainables.shipping.bundle",
        "Choice": "trainables.parts.options",
        "DataInfo": "trainables.data.info",
        "InputError": "trainables.errors",
        "load_bundle": "trainables.shipping.bundle",
        "CalibrationResult": "orchestrator.api.calibrating",
        "calibrate": "orchestrator.api.calibrating",
        "Candidate": "orchestrator.results.ranking",
        "SweepResult": "orchestrator.api.results",
        "load_sweep": "orchestrator.api.results",
        "SweepStopped": "orchestrator.errors",
        "sweep": "orchestrator.api.sweeping",
    },
)
