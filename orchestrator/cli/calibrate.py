"""``peacock calibrate``: compares calibrators on a model's scores, or on a bundle and new data. It needs no Ray."""

import argparse
import json
import math
import warnings
from pathlib import Path
from shlex import quote

from orchestrator.api.calibrating import calibrate
from orchestrator.errors import DONE
from orchestrator.store.folder import REPORT
from orchestrator.terminal import say
from trainables.shipping.manifest import WEIGHTS


def run(args: argparse.Namespace) -> int:
    source: Path = args.source
    out = args.out or Path(
        f"{source.resolve().name}-recalibrated"
        if source.is_dir()
        else f"{Path(source.name.removesuffix('.gz')).stem}-calibrator"
    )
    with warnings.catch_warnings(action="ignore"):  # they are the result's notes
        result = calibrate(
            source,
            data=args.data,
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
    if args.json:
        scores = {
            name: {metric: value if math.isfinite(value) else None for metric, value in row.items()}
            for name, row in result.scores.items()
        }
        said = {"warning": result.warning, "notes": result.notes} | ({"priors": result.priors} if result.priors else {})
        print(json.dumps({"calibrators": scores, "chosen": result.chosen, "bundle": str(out), **said}))
    else:
        report = f"\nReport: {out / REPORT}" if result.scores else ""
        example = "INPUT" if (out / WEIGHTS).exists() else f"new-scores{source.suffix or '.csv'}"
        print(f"{result}{report}\nSaved in {out}. Next: peacock predict {quote(str(out))} {example}")
    return DONE
