import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from orchestrator import environment
from tests.helpers import hasty

# Set before any test module imports Ray or MLflow, and inherited by every command that a test starts.
_SCRATCH = tempfile.TemporaryDirectory(prefix="peacock-tests-", dir="/tmp")  # short, since it holds sockets
for _name in [name for name in os.environ if name.startswith(("PEACOCK_", "RAY_", "MLFLOW_", "AWS_"))]:
    del os.environ[_name]
os.environ.update(
    PEACOCK_CACHE=_SCRATCH.name,
    OMP_NUM_THREADS="1",  # pytest's parallel workers already fill the cores
    OPENBLAS_NUM_THREADS="1",
    PYDANTIC_DISABLE_PLUGINS="__all__",
    HF_HUB_OFFLINE="1",
    HF_HUB_CACHE=f"{_SCRATCH.name}/hub",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    RAY_worker_niceness="0",  # or Ray's workers would starve beside the other tests
)
os.environ.setdefault("WARM_OWNER", str(os.getpid()))  # pytest's parallel workers inherit these two
os.environ.setdefault("WARM_FOLDER", _SCRATCH.name)

environment.switch_telemetry_off()
environment.collect_garbage_seldom()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits an ignored one

pytest.register_assert_rewrite("tests.helpers.commands")


@pytest.fixture(scope="session", autouse=True)
def _one_thread_and_a_clean_exit():
    import torch

    torch.set_num_threads(1)
    yield
    _SCRATCH.cleanup()


@pytest.fixture(autouse=True)
def _the_same_made_up_data_in_any_order():
    import numpy as np

    from tests.helpers import miniatures

    miniatures.RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture
def without_ray(monkeypatch, tmp_path):
    """`hasty.without_ray`, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return hasty.without_ray


@pytest.fixture
def run(without_ray, capfd):
    """The `peacock` command, in this process. Of a sweep's slow steps, it runs those named in `keep`."""
    from orchestrator import cli

    def command(*arguments, status=0, keep=""):
        with without_ray(keep):
            actual = cli.main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert actual == status, out + err
        return out, err

    return command


@pytest.fixture
def sweep_here(without_ray):
    """`peacock.sweep`, briefly and without a process of its own."""
    import peacock
    from orchestrator.api import sweeping
    from orchestrator.run.flow import start

    def call(study="baselines", keep="", **keywords):
        settings = {"options.adats.epochs": 2, **keywords.pop("set", {})}
        defaults = {"epochs": 2, "finalists": 0, "methods": "ce" if study == "baselines" else None}
        with without_ray(keep) as patch:
            patch.setattr(sweeping, "run_elsewhere", lambda request, _: start(request).folder.store.url)
            return peacock.sweep(study, **defaults | keywords, set=settings)

    return call


@pytest.fixture(scope="session")
def _finished_sweep(tmp_path_factory):
    from tests.helpers.commands import FINISHED

    hasty.run_in(home := tmp_path_factory.mktemp("finished"), *FINISHED)
    return home / "sweeps/digits"


@pytest.fixture
def finished_sweep(_finished_sweep, tmp_path, monkeypatch):
    """The test's own copy of what the command `FINISHED` leaves, with its bundle in best/."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(_finished_sweep, Path("sweeps/digits"))


def pytest_collection_modifyitems(items):
    """Marks whole sweeps as slow. Those on Ray go first, so that parallel workers end together."""
    for item in items:
        runs_sweeps = "without_ray" in item.fixturenames and not item.get_closest_marker("quick")
        if runs_sweeps or "on_ray" in item.nodeid:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: "on_ray" not in item.nodeid)
