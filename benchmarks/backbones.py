"""Backbones on a sample of your data: python -m benchmarks.backbones PATH SETTINGS ...

Each SETTINGS is a ``backbone`` section in YAML. The score is that of logistic regression on the features.
"""

import sys
import tempfile
import time
from dataclasses import replace

from orchestrator.executors.in_process import InProcess
from orchestrator.run.encode import Encoding
from orchestrator.run.plan import prepare
from orchestrator.run.references import fit_references
from search_spaces.documents import assignments
from search_spaces.request import Request

SAMPLE = ["data.train_size=400", "data.calib_size=30", "data.val_size=30", "data.test_size=260"]


def main(path: str, sections: list[str]) -> None:
    for section in sections:
        settings = [f"data.path={path}", "data.generated_shift=false", *SAMPLE, f"backbone={section}"]
        with tempfile.TemporaryDirectory() as out:
            launch = prepare(Request.gather("components", None, assignments(settings), out, False))
        assert launch.stage is not None
        encoding = Encoding(launch.stage, launch.inputs, launch.settings.training)
        started = time.perf_counter()
        features = encoding.run(InProcess(launch.settings.run), sys.stderr)
        speed = f"{encoding.missing / (time.perf_counter() - started):.0f} a second" if encoding.missing else "cached"
        score = fit_references(replace(launch, data=features.data(launch.data.info)))[-1]
        print(f"  {section}: accuracy {score.accuracy:.1%}, NLL {score.nll:.3f}; {speed}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
