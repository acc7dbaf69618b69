"""Find the calibration methods to train a classifier with, and get the calibrated model.

The names imported below are the supported API, and load on first use. docs/python.md shows how to use them.
"""

from typing import TYPE_CHECKING

from trainables import __version__ as __version__
from trainables.support.lazy import lazy_exports

if TYPE_CHECKING:
    from orchestrator.api.calibrating import calibrate as calibrate
    from orchestrator.api.calibration_result import CalibrationResult as CalibrationResult
    from orchestrator.api.sweep_result import SweepResult as SweepResult
    from orchestrator.api.sweep_result import load_sweep as load_sweep
    from orchestrator.api.sweeping import sweep as sweep
    from orchestrator.errors import SweepStopped as SweepStopped
    from orchestrator.estimators.calibrated_classifier import CalibratedClassifier as CalibratedClassifier
    from orchestrator.estimators.peacock_classifier import PeacockClassifier as PeacockClassifier
    from orchestrator.results.ranking import Candidate as Candidate
    from trainables.data.info import DataInfo as DataInfo
    from trainables.errors import InputError as InputError
    from trainables.losses.base import BaseLoss as BaseLoss
    from trainables.parts.options import Choice as Choice
    from trainables.shipping.bundle import Bundle as Bundle
    from trainables.shipping.bundle import load_bundle as load_bundle


__all__, __getattr__, __dir__ = lazy_exports(__name__, __file__)
