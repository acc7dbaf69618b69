import signal
import threading

import psutil
import pytest

import peacock
from tests.helpers import warm
from tests.helpers.commands import PLUGINS, epochs_run, wait_for

pytestmark = pytest.mark.slow


def test_an_interrupt_reaches_the_caller_once_the_driver_has_ended(tmp_path, capsys, request, monkeypatch):
    for name, value in warm.variables().items():
        monkeypatch.setenv(name, value)
    # A shell's background job inherits an ignored SIGINT, and would wait here for ever.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    (tmp_path / "hold-1").touch()

    def interrupt():
        wait_for(lambda: epochs_run(tmp_path))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    settings = {"plugins": PLUGINS, "options.gate.folder": str(tmp_path), "run.executor": "process"}
    settings |= {"model.widths": [4], "data.generated_shift": False, "components": "dual"}
    with pytest.raises(KeyboardInterrupt):
        peacock.sweep("baselines", methods="gate", epochs=1, out=tmp_path / "out", set=settings)
    assert not psutil.pid_exists(epochs_run(tmp_path)[0][0])
    assert "baselines on digits" in capsys.readouterr().err
    assert set(peacock.load_sweep(tmp_path / "out").table["method"]) == {"ce"}
