"""The command ``calibrate``, and what it prints for a person or for a program."""

import argparse
import json
import math
import warnings
from dataclasses import replace
from pathlib import Path
from shlex import quote

from orchestrator.api import calibrating
from orchestrator.api.calibration_result import CalibrationResult
from orchestrator.errors import DONE
from orchestrator.store.folder import REPORT
from orchestrator.terminal import say
from orchestrator.terminal.ending import Ending
from trainables.data.layouts.paths import stem
from trainables.shipping.manifest import WEIGHTS


def calibrate(args: argparse.Namespace) -> int:
    source: Path = args.source
    name = f"{source.resolve().name}-recalibrated" if source.is_dir() else f"{stem(source)}-calibrator"
    out = args.out or Path(name)
    with warnings.catch_warnings(action="ignore"):  # they are the result's notes
        result = calibrating.calibrate(
            source,
            data=args.data,
            unlabelled=args.unlabelled,
            positive=args.positive,
            priors=args.priors,
            calibrators=args.calibrators,
            out=out,
            set=args.set,
            device=args.device,
            trust_plugins=args.trust_plugins,
        )
    if args.json and result.warning:
        say(f"Warning: {result.warning}")
    for note in result.notes:
        say(f"Note: {note}")
    print(_as_json(result, out) if args.json else _ending(result, source, out))
    return DONE


def _as_json(result: CalibrationResult, out: Path) -> str:
    scores = {
        name: {metric: value if math.isfinite(value) else None for metric, value in row.items()}
        for name, row in result.scores.items()
    }
    said = {"warning": result.warning, "notes": result.notes} | ({"priors": result.priors} if result.priors else {})
    return json.dumps({"calibrators": scores, "chosen": result.chosen, "bundle": str(out), **said})


def _ending(result: CalibrationResult, source: Path, out: Path) -> Ending:
    has_model = (out / WEIGHTS).exists()
    example = "INPUT" if has_model else f"new-scores{source.suffix or '.csv'}"
    return replace(
        result.ending(),
        places={"Saved in": quote(str(out))} | ({"Report": quote(str(out / REPORT))} if result.scores else {}),
        next_step=f"Apply it to new {'inputs' if has_model else 'scores from the same model'}.",
        command=f"peacock predict {quote(str(out))} {example} --out predictions.csv",
    )
