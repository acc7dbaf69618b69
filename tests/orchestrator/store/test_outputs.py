"""An output is replaced whole or not at all."""

import errno
import itertools
import os
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from orchestrator.store.files import LocalStore, Store
from orchestrator.store.folder import open_store
from orchestrator.store.outputs import replace_files
from peacock import load_bundle
from tests.helpers import ROOT


def held(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


@contextmanager
def largest_file(size):
    """The kernel cuts a longer write short, as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def failing(function, at, error):
    """That call of `os.fsync` or `Store.move` raises the error."""
    owner = os if function == "fsync" else Store
    real, calls = getattr(owner, function), itertools.count()

    def fake(*arguments):
        if next(calls) == at:
            raise error
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, function, fake)
        yield


def disk_full():
    return OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def sweep(run):
    shutil.unpack_archive(ROOT / "tests/formats/1-texts.tar.xz", filter="data")
    return Path("sweep")


def scores(sharpness):
    random = np.random.default_rng(0)
    logits = random.normal(size=(300, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    np.savez("scores.npz", val_logits=sharpness * logits, val_labels=labels, test_logits=logits, test_labels=labels)
    return ["calibrate", "scores.npz", "--calibrators=temperature", "--out=out"]


@pytest.mark.parametrize(("function", "at"), [("fsync", 0), ("fsync", 3), ("move", 1), ("move", 6)])
def test_a_bundle_and_its_report_outlive_a_full_disk(run, function, at):
    run(*scores(3))
    Path("out/notes.txt").write_text("mine")
    before, command = held("out"), scores(5)
    with failing(function, at, disk_full()):
        message = run(*command, status=1)[1]
    assert "The disk is full" in message and "Nothing was replaced" in message and held("out") == before
    run(*command)
    assert held("out").keys() == before.keys() and held("out") != before


def test_a_bundle_waits_for_its_report(run):
    run(*scores(3))
    before, command = held("out"), scores(5)
    with largest_file(len(before["out/report.html"]) // 2):
        run(*command, status=1)
    assert held("out") == before


@pytest.mark.parametrize("left", [[".calibrator.safetensors.0123abcd"], [".bundle.json.0123abcd", "model-card.md"]])
def test_what_a_killed_run_left_does_not_refuse_the_next(run, left):
    Path("out").mkdir()
    for name in left:
        Path("out", name + ".partial" * name.startswith(".")).write_text("cut")
    run(*scores(3))
    assert len(load_bundle("out").classes) == 3 and not list(Path("out").glob(".*"))


@pytest.mark.parametrize("name", ["p.csv", "p.npz"])
@pytest.mark.quick
def test_predictions_are_never_cut(run, sweep, name):
    Path("many.txt").write_text("red and tall\n" * 2000)
    run("predict", "sweep/best", "slow", f"--out={name}")
    Path(name).chmod(0o600)
    Path(link := f"link-{name}").symlink_to(name)
    before = held()
    with largest_file(8000):
        assert f"{name} was not saved" in run("predict", "sweep/best", "many.txt", f"--out={name}", status=1)[1]
    assert held() == before
    run("predict", "sweep/best", "many.txt", f"--out={link}")
    assert Path(name).stat().st_size > 8000 and Path(name).stat().st_mode & 0o777 == 0o600


@pytest.mark.quick
def test_a_read_only_folder_is_named(run, sweep):
    with failing("fsync", 0, OSError(errno.EROFS, "Read-only file system")):
        assert "Choose another place" in run("predict", "sweep/best", "slow", "--out=p.csv", status=2)[1]


def test_a_graph_and_its_tokenizer_come_together(run, sweep):
    before = held()
    with failing("fsync", 1, disk_full()):
        run("export", "sweep/best", "--onnx=m.onnx", status=1)
    assert held() == before


def test_a_report_and_its_tables_come_together(run, sweep):
    run("report", sweep)
    for path in [sweep / "report.html", *sweep.glob("tables/*.csv")]:
        path.write_text("earlier")
    before = held()
    with failing("fsync", 2, disk_full()):
        run("report", sweep, status=1)
    assert held() == before


@pytest.mark.quick
def test_a_fetch_brings_all_or_nothing_and_mixes_no_bundles(run, sweep):
    fetch = ["fetch", sweep, "--out=home"]
    for at in (0, 5):
        with failing("fsync", at, disk_full()):
            run(*fetch, status=1)
        assert not held("home")
    Path("sweep/best/plugins").mkdir()
    Path("sweep/best/plugins/earlier.py").write_text("# of the earlier winner")
    Path("sweep/tables").mkdir(exist_ok=True)
    Path("sweep/tables/.written").write_text("all.tex")
    run(*fetch)
    Path("home/best/notes.txt").write_text("mine")
    before = held("home")

    shutil.rmtree("sweep/best/plugins")
    Path("sweep/best/calibrator.safetensors").write_text("later")
    with failing("move", 2, KeyboardInterrupt()):
        run(*fetch, status=130)
    assert held("home") == before
    run(*fetch)
    assert before.keys() - held("home").keys() == {"home/best/plugins/earlier.py"}
    assert Path("home/best/calibrator.safetensors").read_text() == "later" and "home/tables/.written" in before


@pytest.mark.slow
def test_files_on_s3_are_replaced_together(monkeypatch):
    from tests.helpers.s3 import s3_server

    def cut_short():
        yield "best/a", b"new"
        raise KeyboardInterrupt

    with s3_server() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        store = open_store("s3://bucket/sweep")
        replace_files(store, [("best/a", b"a"), ("best/sub/b", b"b")])
        with pytest.raises(KeyboardInterrupt):
            replace_files(store, cut_short())
        assert store.sizes() == {"best/a": 1, "best/sub/b": 1}
        replace_files(store, [("best/sub/b", None), ("best/a", b"new")])
        assert store.sizes() == {"best/a": 3}


def test_a_folder_may_hold_links_and_names_that_are_not_utf_8(tmp_path):
    store = LocalStore(tmp_path / (odd := os.fsdecode(b"caf\xe9")))
    replace_files(store, [(odd, b"old")])
    (store.root / "loop").symlink_to(store.root)
    replace_files(store, [(odd, b"newer")])
    assert store.sizes() == {odd: 5} and store.read(odd) == b"newer" and store.read(f"{odd}/below") is None
