"""The GPU path's decisions, with a stand-in wherever a GPU would answer."""

import http.client
import sysconfig
import urllib.error
from pathlib import Path

import pytest
import torch

from orchestrator.executors import capacity, node_checks
from orchestrator.executors.base import classify
from orchestrator.run import memory
from tests.helpers import miniatures as mini
from tests.helpers.commands import PLUGINS, QUICK, records, stamps
from trainables import InputError
from trainables.contest.calibrating import Fitted
from trainables.data.sources.published import Download
from trainables.learners.training.trainer import Trainer
from trainables.networks.pretrained import loading
from trainables.support import hardware

OUT = Path("sweeps/digits")
SWEEP = ["sweep", "baselines", *QUICK, "--components=cpc", "--epochs=1"]
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="they stand in for a GPU that is not there")


@pytest.fixture
def counted_gpu(monkeypatch):
    """As with a driver that is too old: the GPU is counted, and cannot be used."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert capacity.this_machine().gpus == 1


@pytest.mark.quick
def test_cuda_never_means_the_cpu(run, counted_gpu):
    assert "PyTorch cannot use a GPU on" in run(*SWEEP, "--set=run.device=cuda", status=2)[1]
    with pytest.raises(InputError, match=r"run\.device is cuda"):
        hardware.worker_device(1, 1, needs_gpu=True)


def test_check_names_what_fails(run, counted_gpu, monkeypatch):
    monkeypatch.setattr(node_checks, "_BFLOAT16_GAP", 1e-9)
    out, err = run("check", "--set=run.executor=process", status=1)
    failed = [line.split()[1] for line in out.splitlines() if "FAILED" in line]
    assert failed == ["device", "mixed"] and "but on its CPUs" in err


@pytest.mark.parametrize(
    "error, cause",
    [
        (RuntimeError("CUDA error: out of memory"), "memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "memory"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), "memory"),
        (RuntimeError("CUDA error: unspecified launch failure"), "crash"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), "crash"),
    ],
)
def test_a_gpus_errors_are_retried_and_never_blamed_on_a_calibrator(error, cause):
    assert classify(error).cause == cause
    with pytest.raises(RuntimeError), Fitted(None).guarded():
        raise error


@pytest.mark.parametrize("error", [http.client.IncompleteRead(b""), urllib.error.URLError("reset")])
def test_a_broken_download_is_retried(error, tmp_path, monkeypatch):
    def cut(*_):
        raise error

    monkeypatch.setattr("torchvision.datasets.utils.download_url", cut)
    with pytest.raises(InputError) as of_data:
        Download("http://127.0.0.1/a.tar", "a").fetch(tmp_path)
    with pytest.raises(InputError) as of_weights, loading("weights"):
        cut()
    assert classify(of_data.value).cause == classify(of_weights.value).cause == "crash"


def test_without_ray_a_broken_gpu_stops_the_sweep_and_fails_no_trial(run, tmp_path):
    sticky = ["--methods=sticky,fl", f"--set=plugins={PLUGINS}", f"--set=options.sticky.folder={tmp_path}"]
    assert "cannot use the GPU again" in run(*SWEEP, *sticky, status=1)[1]
    assert "failed" not in {record["status"] for record in records(OUT)}


def test_the_micro_batch_is_chosen_to_fit_the_largest_method_and_then_kept(run, counted_gpu, monkeypatch):
    step = Trainer.step

    def in_little_memory(trainer, batch):
        is_doubled = trainer.learner.recipe.options.get("rankmixup", {}).get("mode") == "full"
        if len(batch.labels) * (1 + is_doubled) > 70:
            raise torch.OutOfMemoryError("CUDA out of memory")
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", in_little_memory)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda device: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 10e9))
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda device: 2e9)
    monkeypatch.setattr(memory, "_has_own_memory", lambda device: True)
    _, err = run(*SWEEP, "--methods=rankmixup")
    assert "micro-batches of 32" in err and "27% of a GPU's memory, so up to 3 share one" in err
    assert [record["spec"]["learner"]["options"]["training"]["micro_batch"] for record in records(OUT)] == [32, 32]
    trained = stamps(OUT)
    monkeypatch.setattr(memory, "measure", None)
    run(*SWEEP, "--methods=rankmixup")
    assert stamps(OUT) == trained


def test_fine_tuning_is_measured_also_in_a_folder_whose_heads_share_a_gpu(run, counted_gpu, monkeypatch):
    step = Trainer.step
    peak = []

    def in_little_memory(trainer, batch):
        is_whole = trainer.data.info.kind == "images"
        if is_whole and len(batch.labels) > 8:
            raise torch.OutOfMemoryError("CUDA out of memory")
        peak.append(6e9 if is_whole else 0)
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", in_little_memory)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda device: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 10e9))
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda device: peak[-1])
    monkeypatch.setattr(memory, "_has_own_memory", lambda device: True)
    mini.dinov2(Path("model"))
    mini.tinted("d.npz")
    sweep = [*SWEEP, "--methods=ce", "--data=d.npz", "--set=backbone.name=model", "--set=tune.weight_decays=[]"]
    sweep += ["--set=data={cross_fit_below: 0, generated_shift: false}", "--out=s"]
    assert "up to 4 share one" in run(*sweep)[1]
    flags = ["--finetune", "--finalists=1", "--set=final_seeds=1", "--set=final_calibrators=[]"]
    assert "takes 67% of a GPU's memory, so run.trials_per_gpu is lowered to 1" in run(*sweep, *flags)[1]
    (tuned,) = [record for record in records(Path("s")) if record["method"] == "ce+finetune"]
    assert (tuned["status"], tuned["spec"]["learner"]["options"]["training"]["micro_batch"]) == ("finished", 8)


def test_compiling_needs_pythons_headers(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "sh")
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(InputError, match="python3-dev"):
        hardware.check_compiler()
