"""The loader of a logged bundle. It is copied into the MLflow model, so it imports nothing of the orchestrator.

MLflow's server reads a request through NumPy and pandas before a model sees it. That makes a cell's type depend on the
rows beside it, drops leading zeros, and merges rows that lack different keys. It also sends the client a traceback,
with the server's paths. For this model alone, the server therefore calls ``_answer`` in place of its ``invocations``.
The model's requirements pin the MLflow that this was logged with.
"""

import io
import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from mlflow.pyfunc import PyFuncModel, scoring_server
from mlflow.types import DataType

from trainables.errors import InputError
from trainables.shipping.pyfunc import FROM_CSV, Model

_load_pyfunc = Model
"""MLflow calls it by this name."""
_FORMATS = ("inputs", "instances", "dataframe_records", "dataframe_split")


def _answer(usual: Callable[..., Any], data: str | bytes, content_type: str, model: PyFuncModel, schema: Any) -> Any:
    if getattr(model, "loader_module", None) != __name__:
        return usual(data, content_type, model, schema)
    try:
        inputs, params = _request(data.encode() if isinstance(data, str) else data, content_type or "")
        known = {param.name: param.dtype for param in model.metadata.get_params_schema().params}
        if strays := sorted(params.keys() - known):  # MLflow would ignore them
            raise InputError(f"Unknown params: {', '.join(strays)}. Choose from: {', '.join(known)}.")
        texts = {name: _as_flag(value) for name, value in params.items() if known[name] == DataType.string}
        answer = model.predict(inputs, params | texts)
    except (InputError, MlflowException) as error:
        raise MlflowException(str(error), BAD_REQUEST) from None
    except Exception:
        logging.getLogger(__name__).exception("A request failed.")
        raise MlflowException("The model cannot answer this. The server's log has the cause.", BAD_REQUEST) from None
    notes = None
    if isinstance(answer, pd.DataFrame):
        notes = {"notes": answer.attrs["notes"]}
        answer = answer.astype(object).where(answer.notna(), None)  # a kept cell may be empty, and JSON has no NaN
    scoring_server.predictions_to_json(answer, text := io.StringIO(), notes)
    return scoring_server.InvocationsResponse(text.getvalue(), 200, scoring_server.CONTENT_TYPE_JSON)


def _as_flag(value: Any) -> str | None:
    """An MLflow param has one type, so JSON's objects and lists become the text that the command line takes."""
    if isinstance(value, dict):
        value = [f"{name}={number}" for name, number in value.items()]
    if isinstance(value, list):
        return ",".join(map(str, value))
    return None if value is None else str(value)


def _request(body: bytes, content_type: str) -> tuple[Any, dict[str, Any]]:
    """The inputs, with each cell as it was sent, and the params."""
    kind = content_type.partition(";")[0].strip().lower()
    try:
        if kind == scoring_server.CONTENT_TYPE_JSON:
            return _from_json(json.loads(body))
        if kind == scoring_server.CONTENT_TYPE_CSV:
            table = pd.read_csv(io.BytesIO(body), dtype=str, keep_default_na=False)
            table.attrs[FROM_CSV] = True
            return table, {}
        if kind == scoring_server.CONTENT_TYPE_PARQUET:
            return pd.read_parquet(io.BytesIO(body)), {}
    except (ValueError, TypeError, OSError, RecursionError) as error:
        raise InputError(f"Cannot read the request as {kind}: {error}") from None
    raise InputError(f"Send a Content-Type of {' or '.join(scoring_server.CONTENT_TYPES)}.")


def _from_json(request: Any) -> tuple[Any, dict[str, Any]]:
    given = [name for name in _FORMATS if name in request] if isinstance(request, dict) else []
    if len(given) != 1:
        raise ValueError(f"it must be an object with one of {', '.join(_FORMATS)}.")
    inputs = request[given[0]]
    if given == ["dataframe_split"]:
        if not (isinstance(inputs, dict) and isinstance(inputs.get("data"), list)):
            raise ValueError("dataframe_split must be an object with columns and a list of data.")
        inputs = pd.DataFrame(inputs["data"], columns=inputs.get("columns"), dtype=object)
    return inputs, dict(request.get("params") or {})


scoring_server.invocations = partial(_answer, scoring_server.invocations)
