"""Calibration losses, weighters, calibrators and metrics in plain PyTorch.

The names in ``__all__`` are the supported API. They load on first use, so that the command line
can answer ``--help`` without importing PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainables.calibrators.adats import AdaTS
    from trainables.calibrators.base import Calibrator
    from trainables.calibrators.temperature import TemperatureScaling
    from trainables.criterion import PeacockLoss
    from trainables.data.base import Corpus, DataSource, Split
    from trainables.errors import InputError
    from trainables.losses.base import Batch, Term
    from trainables.metrics import evaluate
    from trainables.models.base import Network
    from trainables.options import Range
    from trainables.registry import register
    from trainables.shipping.bundle import load_bundle
    from trainables.weighters.base import Weighter

_HOMES = {
    "AdaTS": "calibrators.adats",
    "Batch": "losses.base",
    "Calibrator": "calibrators.base",
    "Corpus": "data.base",
    "DataSource": "data.base",
    "InputError": "errors",
    "Network": "models.base",
    "PeacockLoss": "criterion",
    "Range": "options",
    "Split": "data.base",
    "TemperatureScaling": "calibrators.temperature",
    "Term": "losses.base",
    "Weighter": "weighters.base",
    "evaluate": "metrics",
    "load_bundle": "shipping.bundle",
    "register": "registry",
}

__all__ = [
    "AdaTS",
    "Batch",
    "Calibrator",
    "Corpus",
    "DataSource",
    "InputError",
    "Network",
    "PeacockLoss",
    "Range",
    "Split",
    "TemperatureScaling",
    "Term",
    "Weighter",
    "evaluate",
    "load_bundle",
    "register",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
