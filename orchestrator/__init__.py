"""Runs sweeps on Ray Tune, Optuna and MLflow. The command line is its supported interface."""

import os

# Ray and MLflow read these when they are imported, so they are set before any module here can do that.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    # A head posts one report even with statistics off. Port 9 discards it, on this machine.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}.items():
    os.environ.setdefault(_name, _value)

__all__: list[str] = []
