"""Reads the autoscaler's private state, as ``ray status`` does. A test fails if that changes."""

import re

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_ERROR, DEBUG_AUTOSCALING_STATUS
from ray.autoscaler._private.commands import debug_status
from ray.experimental.internal_kv import _internal_kv_get


def autoscaler_news() -> str:
    """The nodes that are on their way, the launches that failed and why, and the autoscaler's own error."""
    status, error = (_internal_kv_get(key) for key in (DEBUG_AUTOSCALING_STATUS, DEBUG_AUTOSCALING_ERROR))
    text = debug_status(status, b"", verbose=True, address=ray.get_runtime_context().gcs_address)
    nodes = re.search(r"^Pending:.*?(?=^Resources)", text, re.DOTALL | re.MULTILINE)
    last_line = (error or b"").decode().strip().rpartition("\n")[2]
    return "\n".join(filter(None, [nodes and nodes[0].strip(), last_line]))
