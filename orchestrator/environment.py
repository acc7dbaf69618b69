"""Sets up a process that Peacock owns. Ray and MLflow read their variables on import, so this comes first."""

import atexit
import gc
import os
import secrets
import signal

from trainables.errors import InputError

_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's defaults spend minutes on a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "RAY_USAGE_STATS_ENABLED": "0",
    # A head posts one report even with statistics off. Port 9 discards it, on this machine.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
_TOKEN = secrets.token_hex(32)
"""For every private Ray of this process, since Ray's client keeps the first one that it reads."""


def switch_telemetry_off() -> None:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


def collect_garbage_seldom() -> None:
    """PyTorch, Ray and MLflow import a million lasting objects, and scanning them costs seconds at start and exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def own_process() -> None:
    """Also makes SIGTERM end a sweep as cleanly as Ctrl-C does."""
    switch_telemetry_off()
    collect_garbage_seldom()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them reads every installed package
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def joined_address() -> str | None:
    """The existing cluster to join, or ``None`` for a private local Ray."""
    address = os.environ.get("RAY_ADDRESS")
    if address and address.startswith(("ray://", "http://", "https://")):
        raise InputError(
            f"RAY_ADDRESS is {address}, but a sweep's driver must run on a node of the cluster. Start it there with "
            "`ray job submit -- peacock sweep ...`, or add --local."
        )
    return None if address in (None, "", "local") else address


def configure_ray() -> None:
    switch_telemetry_off()
    os.environ.update(
        TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
        TUNE_DISABLE_SIGINT_HANDLER="1",
        TUNE_GLOBAL_CHECKPOINT_S="86400",  # the records replace Tune's snapshots
        TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S="86400",
    )
    if joined_address() is None:
        # Each trial runs in a new thread, and glibc would give each thread a heap that never shrinks.
        os.environ.setdefault("MALLOC_ARENA_MAX", "2")
        os.environ.update(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, this binds everything to loopback
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=_TOKEN,
        )
