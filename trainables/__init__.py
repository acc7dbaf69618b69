"""Calibration losses, weighters, calibrators and metrics in plain PyTorch.

The names imported below are the supported API, and load on first use.
"""

from typing import TYPE_CHECKING

from trainables.support.lazy import lazy_exports

if TYPE_CHECKING:
    from trainables.calibrators.adats import AdaTS as AdaTS
    from trainables.calibrators.base import Calibrator as Calibrator
    from trainables.calibrators.temperature import TemperatureScaling as TemperatureScaling
    from trainables.criterion.loss import PeacockLoss as PeacockLoss
    from trainables.data.base import Corpus as Corpus
    from trainables.data.base import DataSource as DataSource
    from trainables.data.base import Split as Split
    from trainables.data.info import DataInfo as DataInfo
    from trainables.errors import InputError as InputError
    from trainables.learners.one_step import OneStepLearner as OneStepLearner
    from trainables.losses.base import BaseLoss as BaseLoss
    from trainables.losses.base import Batch as Batch
    from trainables.losses.base import Term as Term
    from trainables.metrics.evaluation import evaluate as evaluate
    from trainables.networks.base import Network as Network
    from trainables.parts.options import Choice as Choice
    from trainables.parts.options import Range as Range
    from trainables.parts.registry import register as register
    from trainables.shipping.bundle import Bundle as Bundle
    from trainables.shipping.bundle import load_bundle as load_bundle
    from trainables.weighters.base import Weighter as Weighter

__version__ = "0.3.0"

__all__, __getattr__, __dir__ = lazy_exports(__name__, __file__)
