"""A bundle as an MLflow model. It may be served, so it reads only what it is sent."""

import base64
import inspect
import io
import math
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from trainables.errors import InputError
from trainables.shipping.bundle import Bundle
from trainables.shipping.format import read_bundle
from trainables.shipping.inputs import examples_in
from trainables.shipping.prediction.kept_columns import after_kept, split_off

FROM_CSV = "peacock.from_csv"
"""Among a DataFrame's ``attrs`` if its cells are the text of a CSV request, which is read as that file would be."""
_SERVERS = ("mlflow", "peacock_loader")
"""The second answers requests from within the logged model, so it is not among the installed libraries."""
_TEST_RUNNERS = ("_pytest", "unittest")
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
"""Of the others that Pillow knows, some are programs, which could read files."""


class Model:
    def __init__(self, path: str) -> None:
        contents = read_bundle(Path(path), trust_plugins=True)  # an MLflow model is code already
        self._bundle = Bundle(contents)
        self._manifest = contents.manifest
        self._info = contents.manifest.inputs
        self._encoding = contents.preprocess.encoding if contents.preprocess else None
        self._lock = threading.Lock()  # a server calls from many threads, and drift is watched through one hook

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> np.ndarray | pd.DataFrame:
        """``Bundle.predict``, or ``Bundle.decide`` if any of its keywords is among ``params``."""
        asked = {name: value for name, value in (params or {}).items() if value is not None and value is not False}
        inputs = [model_input] if isinstance(model_input, str) else model_input
        inputs, kept = split_off(self._manifest, inputs, asked.get("keep", ()))
        inputs = self._sent(inputs)
        with self._lock:
            if not asked:
                return self._bundle.predict(inputs)
            decisions = self._bundle.decide(inputs, **{name: asked[name] for name in asked if name != "keep"})
        return after_kept(decisions, kept)

    def _sent(self, inputs: Any) -> Any:
        """The examples, with no string left that could be taken for a path."""
        info = self._info
        if self._encoding and isinstance(inputs, pd.DataFrame) and inputs.attrs.get(FROM_CSV):
            return self._encoding.from_csv(inputs)
        if info is None or info.from_table:
            return inputs
        if info.kind == "features" and not info.columns:
            inputs = _unflattened(inputs, info.shape)
        examples = examples_in(inputs, info)
        if info.kind != "images" or isinstance(examples, np.ndarray):
            return examples
        return [_image_file(item, row) if isinstance(item, str) else item for row, item in enumerate(examples)]


def _unflattened(inputs: Any, shape: tuple[int, ...]) -> Any:
    """MLflow puts an array in a table either as one column of lists, or with a numbered column for each value."""
    if isinstance(inputs, list) and inputs and all(isinstance(row, dict) for row in inputs):
        inputs = pd.DataFrame(inputs)
    if not isinstance(inputs, pd.DataFrame):
        return inputs
    if inputs.shape[1] != math.prod(shape):
        return inputs.iloc[:, 0].tolist() if inputs.shape[1] == 1 else inputs
    if all(str(name).isdecimal() for name in inputs.columns):  # JSON's keys have no order
        inputs = inputs[sorted(inputs.columns, key=int)]
    return inputs.to_numpy().reshape(-1, *shape).tolist()


def _image_file(text: str, row: int) -> io.BytesIO | Path:
    """JSON has no bytes, so an image can be its file in base64. The answer never depends on what is on the disk."""
    try:
        content = base64.b64decode(text.partition(";base64,")[2] or text)
        with Image.open(io.BytesIO(content), formats=_FORMATS):
            return io.BytesIO(content)
    except Image.DecompressionBombError:
        raise InputError(f"Input {row} has too many pixels. Send a smaller image.") from None
    except (ValueError, OSError):
        if _is_called_by_a_script():
            return Path(text)
        raise InputError(
            f"Input {row} is not an image file in base64 ({', '.join(_FORMATS)}). A model that may be served opens no "
            "path that it is sent: send the file's content or, from Python, a pathlib.Path."
        ) from None


def _is_called_by_a_script() -> bool:
    """Whether only the user's own functions lie between the model and a script, a notebook's cell or a test.

    A request always comes through a library: a server, a queue's worker, an event loop or a thread.
    """
    if threading.current_thread() is not threading.main_thread():
        return False
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "mlflow.pyfunc"):
        frame = frame.f_back
    while frame and not _is_in_a_library(frame):
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return frame is not None and _package(frame) in _TEST_RUNNERS


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_in_a_library(frame: FrameType) -> bool:
    package = _package(frame)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(frame.f_code.co_filename).parts)
    return is_installed or package in _SERVERS or package in sys.stdlib_module_names
