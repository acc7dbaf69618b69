"""The signature of a logged bundle, and its example. This leans on one private attribute, and a test holds it.

MLflow enforces a signature, and one that allows images as files would refuse them as arrays. It leaves the check to
the model only where it believes that a signature came from type hints.
"""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ParamSchema, ParamSpec
from PIL import Image

from trainables.data.info import DataInfo
from trainables.shipping.format import BundleFolder

_PARAMS = (
    ("max_error", "double", None),
    ("coverage", "double", None),
    ("by_class", "boolean", False),
    ("unfamiliar", "boolean", False),
)
"""The keywords of ``Bundle.decide``."""
_CELLS = {"category": "example", "date": "2000-01-01"}


def described(info: DataInfo, bundle: Path) -> tuple[ModelSignature, Any]:
    """The example is made up, so that none of the user's data is logged."""
    example = _example(info, bundle)
    area = info.shape[:2] if info.pixels else ()
    shapes = infer_signature(example, np.zeros((1, *area, len(info.classes))))
    signature = ModelSignature(shapes.inputs, shapes.outputs, ParamSchema([ParamSpec(*param) for param in _PARAMS]))
    signature._is_signature_from_type_hint = True
    return signature, example


def _example(info: DataInfo, bundle: Path) -> Any:
    if info.kind == "texts":
        return ["A text to classify."]
    if info.kind == "images":
        Image.new("RGB", (8, 8), "grey").save(file := io.BytesIO(), "PNG")
        return [base64.b64encode(file.getvalue()).decode()]
    if encoding := BundleFolder.open(bundle).preprocessing(info).encoding:
        return [{column.name: _CELLS.get(column.kind, 0.0) for column in encoding.columns}]
    return np.zeros((1, *info.shape), np.float32)
