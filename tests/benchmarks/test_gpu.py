"""The GPU benchmark runs where little is installed, and its checks can fail."""

import subprocess
import sys
import warnings

import pytest

from benchmarks import gpu_checks
from benchmarks.gpu_checks import MLP, Case
from tests.helpers import ROOT
from trainables.learners.training import pack

PACK = Case("two", MLP, [MLP.learner([]), MLP.learner(["cpc"])])


@pytest.mark.slow
def test_it_trains_with_none_of_the_other_libraries():
    absent = ["ray", "optuna", "mlflow", "scipy", "sklearn", "yaml", "safetensors", "charset_normalizer", "psutil"]
    code = f"import sys, torch; sys.modules |= dict.fromkeys({absent})\n"
    code += "from benchmarks import gpu, gpu_checks, gpu_networks, synthetic\n"
    code += "list(gpu_checks.cases()); gpu_networks.epoch('small CNN', 2, 0, 'attention')()\n"
    code += "cpu = torch.device('cpu'); synthetic.trainer('ResNet-18', None, synthetic.images(2, cpu), cpu)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:called a synchronizing")
def test_a_step_that_differs_or_waits_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(gpu_checks, "cases", lambda: [PACK])
    monkeypatch.setattr(gpu_checks.Weighter, "registered", dict)
    assert gpu_checks.check_agreement(gpus=0) is gpu_checks.check_waiting(gpus=0) is None
    step = pack._Block.step

    def faulty(block, inputs, labels, lr):
        warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        step(block, [1.01 * rows for rows in inputs], labels, lr)

    monkeypatch.setattr(pack._Block, "step", faulty)
    assert "two" in gpu_checks.check_waiting(gpus=0)
    assert "waits for the GPU at benchmarks/test_gpu.py" in capsys.readouterr().out
    assert "two" in gpu_checks.check_agreement(gpus=0)
