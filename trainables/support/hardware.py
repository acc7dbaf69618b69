"""Sets a process up for training."""

import ctypes
import os
import platform
import re
import shutil
import socket
import sysconfig
from pathlib import Path

import torch

from trainables.errors import InputError

_GPU_FAULT = re.compile(r"CUDA (driver )?error|CUBLAS_STATUS_|CUDNN_STATUS_|cuDNN error|Triton Error \[CUDA\]")
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def worker_device(cpus: int, gpus: float, needs_gpu: bool = False) -> torch.device:
    """Ray shows a lone worker only its own GPU, and Ray Train makes each worker's the current one."""
    torch.set_num_threads(cpus)
    _keep_freed_memory()
    if gpus and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda", torch.cuda.current_device())
    if needs_gpu:
        raise unusable_gpu()
    return torch.device("cpu")


def unusable_gpu() -> InputError:
    return InputError(f"run.device is cuda, but {why_no_gpu()} Mend that, or set run.device=cpu.")


def why_no_gpu() -> str:
    if torch.version.cuda is None:
        cause = f"PyTorch {torch.__version__} is built without CUDA"
    else:
        cause = f"it needs a driver for CUDA {torch.version.cuda}, which `nvidia-smi` would show"
    return f"PyTorch cannot use a GPU on {socket.gethostname()}: {cause}."


def device_name(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def is_gpu_fault(error: BaseException) -> bool:
    """After one, CUDA may fail every later call of the process."""
    return isinstance(error, torch.AcceleratorError) or _GPU_FAULT.search(str(error)) is not None


def check_compiler() -> None:
    if not any(map(shutil.which, [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++"])):
        raise InputError("run.compile needs a C++ compiler. Install g++, name one in CXX, or drop run.compile.")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise InputError("run.compile needs Python.h. Install python3-dev, or drop run.compile.")


def _keep_freed_memory() -> None:
    """By default glibc hands each step's activations back to the system, and the next step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
