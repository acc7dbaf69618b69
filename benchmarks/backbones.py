"""Backbones on a sample of your data: python -m benchmarks.backbones PATH SETTINGS ...

Each SETTINGS is a ``backbone`` section in YAML. The score is that of logistic regression on the features.
"""

import sys
import tempfile
import time

from orchestrator.executors.placement import InProcess
from orchestrator.run.encode import Encoding, encode
from orchestrator.run.prepare import prepare
from orchestrator.run.references import fit_references
from orchestrator.store.opening import claim
from orchestrator.terminal import say
from search_spaces.documents import assignments
from search_spaces.request import Request

SAMPLE = ["data.train_size=400", "data.calib_size=30", "data.val_size=30", "data.test_size=260"]
ALONE = "backbone.beside=[]"
"""Naming a preset's first backbone would keep its second."""


def main(path: str, sections: list[str]) -> None:
    for section in sections:
        settings = [f"data.path={path}", "data.generated_shift=false", *SAMPLE, ALONE, f"backbone={section}"]
        with tempfile.TemporaryDirectory() as out:
            folder, views, plan = prepare(Request.gather("components", None, assignments(settings), out, False))
            assert views.stage is not None
            executor = InProcess(plan.settings.run)
            missing = Encoding(views.stage, views.inputs, plan.settings.training).missing
            claim(folder, views.data.info)
            started = time.perf_counter()
            views = encode(views, plan.settings.training, folder, executor, sys.stderr)
            speed = f"{missing / (time.perf_counter() - started):.0f} a second" if missing else "cached"
            score = fit_references(plan, views, folder, executor, say)[-1]
        print(f"  {section}: accuracy {score.accuracy:.1%}, NLL {score.nll:.3f}; {speed}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
