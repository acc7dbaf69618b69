import os
import shutil
import tempfile
from functools import partial

import pytest

# Set before any test module imports Ray or MLflow, and inherited by every command that a test starts.
_SCRATCH = tempfile.TemporaryDirectory(prefix="peacock-tests-")
for _name in [name for name in os.environ if name.startswith(("PEACOCK_", "RAY_", "MLFLOW_", "AWS_"))]:
    del os.environ[_name]
os.environ.update(
    PEACOCK_CACHE=_SCRATCH.name,
    HF_HUB_OFFLINE="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
)

import orchestrator  # noqa: E402, F401 (switches the libraries' telemetry off)

pytest.register_assert_rewrite("tests.commands")


@pytest.fixture(scope="session", autouse=True)
def _one_thread_and_a_clean_exit():
    import torch

    torch.set_num_threads(1)
    yield
    _SCRATCH.cleanup()


@pytest.fixture(autouse=True)
def _the_same_made_up_data_in_any_order():
    import numpy as np

    from tests.data import miniatures

    miniatures.RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture(scope="session")
def empty_mlflow(tmp_path_factory):
    from orchestrator.tracking.mlflow_store import _create

    _create(path := tmp_path_factory.mktemp("mlflow") / "mlflow.db")
    return path


@pytest.fixture
def run(monkeypatch, capfd, tmp_path, empty_mlflow):
    """`peacock` in this process and in an empty folder, with real Optuna and MLflow, but one trial at a time
    and without Ray. The tests under on_ray/ cover Ray; these cover the decisions, in a tenth of the time."""
    import torch

    from orchestrator import cli, driver
    from orchestrator.execution.failures import classify
    from orchestrator.execution.trial import Trial
    from orchestrator.tracking import mlflow_store

    def drain(queue, session):
        while job := queue.take():
            failure, key = None, job.record.key
            try:
                Trial(job, torch.device("cpu"), partial(queue.advanced, key)).run()
            except Exception as error:
                failure = classify(error)
            queue.ended(key, failure)
        queue.trim()

    def command(*arguments, status=0, deliver=False):
        with monkeypatch.context() as patch:
            patch.setattr(driver, "_drain", drain)
            patch.setattr(mlflow_store, "_create", partial(shutil.copy, empty_mlflow))  # saves 3 s of migrations
            if not deliver:  # the report and the MLflow model take longer than these sweeps do
                patch.setattr(driver, "_report", lambda work: None)
                patch.setattr("orchestrator.tracking.mlflow_view.log_bundle", lambda *_: None)
            patch.setattr(cli.signal, "signal", lambda *_: None)
            patch.setattr("orchestrator.execution.environment.configure", lambda: None)
            actual = cli.main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert actual == status, out + err
        return out, err

    monkeypatch.chdir(tmp_path)
    return command
