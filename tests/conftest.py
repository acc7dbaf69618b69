import os
import tempfile
from pathlib import Path

import pytest

# Set before any test module imports Ray or MLflow, and inherited by every command that a test starts.
_SCRATCH = tempfile.TemporaryDirectory(prefix="peacock-tests-")
for _name in [name for name in os.environ if name.startswith(("PEACOCK_", "RAY_", "MLFLOW_", "AWS_"))]:
    del os.environ[_name]
os.environ.update(
    PEACOCK_CACHE=_SCRATCH.name,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
)

import orchestrator  # noqa: E402, F401 (switches the libraries' telemetry off)


def pytest_addoption(parser):
    parser.addoption(
        "--golden",
        type=Path,
        default=Path(__file__).with_name("golden.json"),
        help="the file of reference values for the golden tests",
    )


@pytest.fixture(scope="session", autouse=True)
def _one_thread_and_a_clean_exit():
    import torch

    torch.set_num_threads(1)
    yield
    _SCRATCH.cleanup()
