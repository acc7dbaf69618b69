"""Bad input is refused with its cause, before anything is written."""

import shutil
import subprocess
import sys

import pytest
import yaml

from search_spaces.documents import read_document
from tests.helpers import ROOT
from tests.helpers.commands import QUICK

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("swep", "Did you mean 'sweep'"),
        ("sweep componets", "Did you mean 'components'"),
        ("sweep components --seed 3", "Did you mean --seeds"),
        ("sweep components --preset cifar10-smal", "Did you mean 'cifar10-small'"),
        ("sweep components --components dual,maxnet", "Did you mean 'maxent'"),
        ("sweep components --components ls,adafocal", "each set the base loss"),
        ("sweep components --methods ce", "belongs to the baselines study"),
        ("sweep baselines --methods peacok", "Did you mean 'peacock'"),
        ("sweep baselines --calibrators dirichlett", "Did you mean 'dirichlet'"),
        ("sweep components --objective ecee", "Did you mean 'ece'"),
        ("sweep components --select-on test", "'val' or 'val_shift'"),
        ("sweep components --seeds 0", "seeds: Input should be greater than or equal to 1"),
        ("sweep components --set training.epoch=3", "Did you mean 'epochs'"),
        ("sweep components --set training.lr=.nan", "training.lr"),
        ("sweep components --set options.acls.margn=3", "Did you mean 'margin'"),
        ("sweep components --set options.acl.margin=3", "Did you mean 'acls'"),
        ("sweep components --set model.name=smallcnn", "Did you mean 'small-cnn'"),
        ("sweep components --set seeds", "key=value"),
        ("sweep components --set data.val_size=5000", "too few"),
        ("sweep components --set data.generated_shift=false --select-on val_shift", "no val_shift"),
        ("sweep components --set plugins=missing.py", "Cannot read the plug-in"),
        ("sweep components --config missing.yaml", "Cannot read missing.yaml"),
        ("sweep components --preset cifar10-small", "needs --data PATH"),
        ("sweep components --preset cifar10-small --data nowhere", "does not exist"),
        ("sweep components --workers 60 --set run.cpus=100", "are available, which fit 0"),
        ("sweep components --out gs://bucket", "s3://"),
        ("sweep search --set search.ranges.adafocal.gamma_min=[1,30]", "gamma_min <= gamma_start <= gamma_max"),
        ("sweep search --set search.ranges.acls.margin=[8,2]", "Swap them"),
        ("sweep search --set search.ranges.acls.margn=[2,8]", "Did you mean 'margin'"),
        ("sweep search --prune --epochs 3", "grace_epochs"),
        ("sweep search --trials 1", "at least 2"),
        ("status nowhere", "There is no sweep in nowhere"),
        ("stop", "No cluster is in use"),
    ],
)
def test_refused(run, tmp_path, arguments, message):
    out, err = run(*arguments.split(), status=2)
    assert message in err and not out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content, message",
    [
        (b"seeds: [1", "not valid YAML"),
        (b"seeds: 1\nseeds: 2", "'seeds' is set twice"),
        (b"- seeds", "setting: value"),
        (b"format_version: 99", "Upgrade Peacock"),
        (b"a: " + b"[" * 50_000, "limit of 20 levels"),
        (b"a: &a [*a]", "limit"),
        (
            b"a0: &a0 [1, 1]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)),
            "limit",
        ),
        (b"#" * 2**21, "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_config_file_is_refused(run, tmp_path, content, message):
    (tmp_path / "c.yaml").write_bytes(content)
    assert message in run("sweep", "components", "--config=c.yaml", status=2)[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_files_are_read_as_people_save_them(tmp_path, encoding):
    (tmp_path / "c.yaml").write_bytes("# réglages\r\n\r\ntraining:\r\n  lr: 1e-3\r\n".encode(encoding))
    assert read_document(tmp_path / "c.yaml") == {"training": {"lr": 0.001}}


@pytest.mark.slow
def test_flags_override_the_file_which_overrides_the_preset(run, tmp_path):
    (tmp_path / "c.yaml").write_text("training: {epochs: 9, lr: 1e-2}\nmethods: [ce]")
    run("sweep", "baselines", "--config=c.yaml", *QUICK, "--epochs=1", "--components=dual")
    stored = yaml.safe_load((tmp_path / "sweeps/digits/config.yaml").read_text())
    assert (stored["training"]["epochs"], stored["training"]["lr"], stored["model"]["widths"]) == (1, 0.01, [16, 32])


def test_another_folders_files_are_not_overwritten(run, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "would be lost" in run("sweep", "components", "--out=.", status=2)[1]
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments, status, answer",
    [
        ("sweep --help", 0, "seeds for each method (default: 1)"),
        ("sweep components --sedes 3", 2, "Did you mean --seeds?"),
        ("sweep components --preset x", 2, "Unknown preset 'x'"),
        ("status sweeps/digits", 0, "is finished. Of 2 trials: 2 finished"),
        ("status released/sweep --json", 0, '"state": "finished"'),
    ],
)
def test_quick_answers_import_no_heavy_library(arguments, status, answer, finished_sweep, tmp_path):
    """The answer is checked too, because a command that ends early imports little."""
    shutil.unpack_archive(ROOT / "tests/formats/1-texts.tar.xz", "released", filter="data")
    report = "atexit.register(lambda: print(*sys.modules, file=open('imported', 'w')))"
    command = [sys.executable, "-c", f"import atexit, sys; {report}; import orchestrator.__main__", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == status and answer in done.stdout + done.stderr
    imported = set((tmp_path / "imported").read_text().split())
    assert "orchestrator.cli" in imported and not imported & {"torch", "ray", "mlflow", "optuna", "pandas"}
