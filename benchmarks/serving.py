"""An image bundle beside its ONNX graph: python -m benchmarks.serving BUNDLE"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.timing import compare, in_turns, run_module
from trainables.shipping.bundle import load_bundle
from trainables.shipping.format import read_manifest


def main(folder: Path) -> None:
    onnxruntime.disable_telemetry_events()
    inputs = read_manifest(folder).inputs
    assert inputs is not None
    with tempfile.TemporaryDirectory() as scratch:
        run_module("orchestrator", "export", folder, f"--onnx={(graph := Path(scratch, 'model.onnx'))}")
        programs = {
            "bundle": f"import peacock; peacock.load_bundle({str(folder)!r})",
            "onnx": f"import onnxruntime; onnxruntime.InferenceSession({str(graph)!r})",
        }
        starts = {name: partial(subprocess.check_call, [sys.executable, "-c", code]) for name, code in programs.items()}
        compare("Start-up, bundle / ONNX", *in_turns(starts, 3, warm_up=0).values())
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it would slow the bundle's turn
        session = onnxruntime.InferenceSession(graph, options)
    bundle = load_bundle(folder)
    image = np.random.default_rng(0).integers(256, size=(1, *inputs.shape), dtype=np.uint8)
    calls = {"bundle": partial(bundle.predict, image), "onnx": partial(session.run, None, {"images": image})}
    compare("One image, bundle / ONNX", *in_turns(calls, 50).values())
    print(f"  Largest difference: {np.abs(calls['bundle']() - calls['onnx']()[0]).max():.1e}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
