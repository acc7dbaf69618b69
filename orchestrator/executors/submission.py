"""What the launching machine sends to a cluster's head."""

import os
from typing import Self
from urllib.parse import urlsplit

from orchestrator.terminal import say
from search_spaces.papers import Reproduction
from search_spaces.request import Request
from trainables.parts.options import Strict

_FORWARDED = ("MLFLOW_TRACKING_", "MLFLOW_S3_", "DATABRICKS_HOST", "DATABRICKS_TOKEN")


class Submission(Strict):
    work: Request | Reproduction
    environment: dict[str, str]
    """Where to track, and the credentials for it."""

    @classmethod
    def of(cls, work: Request | Reproduction) -> Self:
        uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        is_remote = uri.startswith("databricks") or urlsplit(uri).hostname not in (
            None,
            "localhost",
            "127.0.0.1",
            "::1",
        )
        if uri and not is_remote:
            say("Note: the cluster cannot reach MLFLOW_TRACKING_URI on this machine, so it tracks on its head.")
        forwarded = {name: value for name, value in os.environ.items() if is_remote and name.startswith(_FORWARDED)}
        return cls(work=work, environment=forwarded)
