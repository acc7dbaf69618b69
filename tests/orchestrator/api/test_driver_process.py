import signal
import subprocess
import sys
import threading

import psutil
import pytest

import peacock
from tests.helpers import warm
from tests.helpers.commands import PLUGINS, epochs_run, wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("is_deaf", [False, True])
def test_an_interrupt_reaches_the_caller_once_the_driver_has_ended(tmp_path, capsys, monkeypatch, is_deaf):
    signal.siginterrupt(signal.SIGINT, False)  # as importing polars does
    plugins = [PLUGINS]
    if is_deaf:
        plugins.append(tmp_path / "deaf.py")
        plugins[-1].write_text("import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n")
        monkeypatch.setattr("orchestrator.api.driver_process._GRACE_SECONDS", 0.1)
    for name, value in warm.variables().items():
        monkeypatch.setenv(name, value)
    (tmp_path / "hold-1").touch()

    def interrupt():
        wait_for(lambda: epochs_run(tmp_path))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    settings = {"plugins": plugins, "options.gate.folder": str(tmp_path), "run.executor": "process"}
    settings |= {"model.widths": [4], "data.generated_shift": False, "components": "dual"}
    with pytest.raises(KeyboardInterrupt):
        peacock.sweep("baselines", methods="gate", epochs=1, out=tmp_path / "out", set=settings)
    driver = epochs_run(tmp_path)[0][0]
    wait_for(lambda: not psutil.pid_exists(driver), seconds=5 * is_deaf)  # a warm one is killed after its stand-in
    assert "baselines on digits" in capsys.readouterr().err
    assert is_deaf or set(peacock.load_sweep(tmp_path / "out").table["method"]) == {"ce"}


PLAIN_SCRIPT = """
import logging, os, signal, psutil, torch, peacock

def state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM), logging.root.handlers[:], sorted(os.listdir("/dev/fd"))

def is_a_copy():
    try:
        peacock.sweep("baselines", methods="no-such-loss")
    except peacock.InputError as error:
        return "no-such-loss" in str(error)
    except NotImplementedError:
        return False

def new_python(*_, **__):
    raise NotImplementedError

psutil.Popen = new_python
peacock.sweep
before = state()
assert is_a_copy() and state() == before
with torch.no_grad():
    assert not is_a_copy()
assert is_a_copy()
torch.set_num_threads(2)
torch.ones(1 << 20).exp()
assert not is_a_copy(), "OpenMP's threads would be missing from it"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_the_driver_is_a_copy_of_the_caller_only_where_that_is_safe(tmp_path):
    subprocess.run([sys.executable, "-c", PLAIN_SCRIPT], cwd=tmp_path, check=True)
