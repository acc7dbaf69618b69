"""``peacock export``: a bundle as one ONNX graph."""

import argparse

from orchestrator.errors import DONE
from orchestrator.export.onnx_graph import export_onnx
from trainables.shipping.loading import load_contents


def run(args: argparse.Namespace) -> int:
    written = export_onnx(load_contents(args.bundle, "cpu", args.trust_plugins), args.onnx)
    print(f"Wrote {' and '.join(map(str, written))}. On onnxruntime it gives the bundle's probabilities.")
    return DONE
