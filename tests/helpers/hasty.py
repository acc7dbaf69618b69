"""`peacock`, less the steps that take longer than a test's sweep does. As a script, it takes `keep` first."""

import io
import sys
from contextlib import chdir, contextmanager, nullcontext, redirect_stdout

import pytest

from orchestrator import cli, environment

EVERYTHING = "tracking model references report figures"
"""The steps that a test can `keep`. `tracking` is MLflow and Optuna's database, and `model` is the MLflow model."""


class _NoTracker(nullcontext):
    def __init__(self, *_):
        super().__init__(self)

    def __getattr__(self, name):
        return lambda *_, **__: {}


def skip_steps(patch, keep):
    skipped = set(EVERYTHING.split()) ^ set(keep.split())
    assert skipped <= set(EVERYTHING.split()), keep
    if "tracking" in skipped:
        patch.setattr("orchestrator.run.flow.Tracker", _NoTracker)
    if "model" in skipped:
        patch.setattr("orchestrator.tracking.mlflow_view.log_bundle", lambda *_: None)
    if "references" in skipped:
        patch.setattr("orchestrator.run.flow.fit_references", lambda *_: ())
    if "report" in skipped:
        patch.setattr("orchestrator.run.flow._write_page", lambda *_: None)
    if "figures" in skipped:  # they are still plotted, but not laid out or rendered
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        patch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)


@contextmanager
def without_ray(keep=""):
    """In its block, sweeps run in this process. The tests under on_ray/ cover Ray."""
    from orchestrator.executors.placement import InProcess

    with pytest.MonkeyPatch.context() as patch:
        # Not through run.executor, which config.yaml would pass on to a test's later launches on Ray.
        for module in ("flow", "estimate"):
            patch.setattr(f"orchestrator.run.{module}.executor_for", lambda run, *_: InProcess(run))
        patch.setattr(environment, "own_process", lambda: None)
        skip_steps(patch, keep)
        yield patch


def run_in(folder, *arguments, keep=""):
    """The `run` fixture, for fixtures that several tests share. It returns the standard output."""
    with chdir(folder), without_ray(keep), redirect_stdout(io.StringIO()) as out:
        assert cli.main([str(argument) for argument in arguments]) == 0, out.getvalue()
    return out.getvalue()


if __name__ == "__main__":
    environment.own_process()
    skip_steps(pytest.MonkeyPatch(), sys.argv.pop(1))
    sys.exit(cli.main())
