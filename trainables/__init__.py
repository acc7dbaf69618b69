"""Calibration losses, weighters, calibrators and metrics in plain PyTorch.

The names in ``__all__`` are the supported API.
"""

from typing import TYPE_CHECKING

from trainables.support.lazy import lazy_exports

if TYPE_CHECKING:
    from trainables.calibrators.adats import AdaTS
    from trainables.calibrators.base import Calibrator
    from trainables.calibrators.temperature import TemperatureScaling
    from trainables.criterion.loss import PeacockLoss
    from trainables.data.base import Corpus, DataSource, Split
    from trainables.data.info import DataInfo
    from trainables.errors import InputError
    from trainables.losses.base import BaseLoss, Batch, Term
    from trainables.metrics.evaluation import evaluate
    from trainables.networks.base import Network
    from trainables.parts.options import Choice, Range
    from trainables.parts.registry import register
    from trainables.shipping.bundle import Bundle, load_bundle
    from trainables.weighters.base import Weighter

__version__ = "0.3.0"

__all__ = [
    "AdaTS",
    "BaseLoss",
    "Batch",
    "Bundle",
    "Calibrator",
    "Choice",
    "Corpus",
    "DataInfo",
    "DataSource",
    "InputError",
    "Network",
    "PeacockLoss",
    "Range",
    "Split",
    "TemperatureScaling",
    "Term",
    "Weighter",
    "__version__",
    "evaluate",
    "load_bundle",
    "register",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "AdaTS": "trainables.calibrators.adats",
        "BaseLoss": "trainables.losses.base",
        "Batch": "trainables.losses.base",
        "Bundle": "trainables.shipping.bundle",
        "Calibrator": "trainables.calibrators.base",
        "Choice": "trainables.parts.options",
        "Corpus": "trainables.data.base",
        "DataInfo": "trainables.data.info",
        "DataSource": "trainables.data.base",
        "InputError": "trainables.errors",
        "Network": "trainables.networks.base",
        "PeacockLoss": "trainables.criterion.loss",
        "Range": "trainables.parts.options",
        "Split": "trainables.data.base",
        "TemperatureScaling": "trainables.calibrators.temperature",
        "Term": "trainables.losses.base",
        "Weighter": "trainables.weighters.base",
        "evaluate": "trainables.metrics.evaluation",
        "load_bundle": "trainables.shipping.bundle",
        "register": "trainables.parts.registry",
    },
)
