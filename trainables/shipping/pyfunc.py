"""The loader that ``mlflow.pyfunc`` calls for a logged bundle."""

from typing import Any

import numpy as np

from trainables.shipping.bundle import load_bundle


class _Model:
    def __init__(self, path: str) -> None:
        self._bundle = load_bundle(path, trust_plugins=True)  # an MLflow model is code already

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> np.ndarray:
        """Takes what ``Bundle.predict`` does, or a data frame of features or of one column of texts or paths."""
        if hasattr(model_input, "to_numpy"):
            model_input = model_input.to_numpy()
            if model_input.dtype == object and model_input.shape[1:] == (1,):
                model_input = model_input[:, 0]
        return self._bundle.predict(model_input)


def _load_pyfunc(path: str) -> _Model:
    return _Model(path)
