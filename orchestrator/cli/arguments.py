"""The command line. It imports nothing heavy, so that help and usage errors answer at once."""

import argparse
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from search_spaces.schema import FLAGS, Flag
from search_spaces.studies import all_studies
from trainables.errors import InputError, unknown


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The result's ``module`` holds the command, as a function of the same name."""
    parser = argparse.ArgumentParser(prog="peacock", description="Find the calibration methods to train with.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module, summary, add_arguments in (
        ("sweep", "running", "run a study, or resume it", _sweep),
        ("reproduce", "running", "run all the sweeps of a paper, or resume them", _reproduce),
        ("check", "running", "try the devices, storage, data and MLflow on every node", _check),
        ("status", "reading", "show a sweep's progress and its ranking so far", _status),
        ("report", "reading", "write report.html and tables for a sweep, finished or not, or for several", _report),
        ("predict", "predicting", "write classes and calibrated probabilities with a bundle", _predict),
        ("evaluate", "evaluating", "check a bundle on new data: drift and, with labels, its scores", _evaluate),
        ("calibrate", "calibrating", "compare calibrators on a model's scores, or recalibrate a bundle", _calibrate),
        ("export", "exporting", "write a bundle as one ONNX graph", _export),
        ("ui", "ui", "compare a sweep's runs in the MLflow UI", _ui),
        ("fetch", "fetch", "copy a sweep from a cluster or from S3 to this machine", _fetch),
        ("stop", "running", "stop the sweeps that run on a cluster; they can be resumed", _where),
    ):
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.set_defaults(module=f"orchestrator.cli.{module}")
        add_arguments(command)
    if argv and not argv[0].startswith("-") and argv[0] not in commands.choices:
        raise unknown("command", argv[0], commands.choices)
    args, extras = parser.parse_known_args(argv)
    if extras:
        flags = re.findall(r"^  (--[a-z-]+)", commands.choices[args.command].format_help(), re.MULTILINE)
        nearest = get_close_matches(extras[0].split("=")[0], flags, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"See `peacock {args.command} --help`."
        raise InputError(f"Unknown option {extras[0]}. {hint}")
    return args


def _sweep(parser: argparse.ArgumentParser) -> None:
    studies = "\n".join(f"  {name:<12}{study.summary}" for name, study in all_studies().items())
    parser.usage = "%(prog)s STUDY [options]"
    parser.epilog = (
        f"studies:\n{studies}\n\nFlags override the config file, which overrides the preset. To resume, run the same "
        "command.\nExit status: 0 done, 1 some trial failed, 2 bad input, 130 interrupted."
    )
    parser.add_argument("study", metavar="STUDY", help="one of the studies below")
    parser.add_argument("--out", metavar="DIR", help="a folder or an s3:// address (default: sweeps/<preset>)")
    parser.add_argument("--config", metavar="FILE", type=Path, help="a YAML file of settings")
    _set(parser, "training.lr=0.01")
    for flag in FLAGS.values():
        _flag(parser, flag)
    parser.add_argument("--dry-run", action="store_true", help="list the trials and estimate time and disk")
    _where(parser)


def _reproduce(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paper", metavar="PAPER", help="peacock, mdca, or a YAML file like theirs")
    parser.add_argument("--data", metavar="DIR", help="holds a folder for each data set; --dry-run lists them")
    parser.add_argument("--out", metavar="DIR", help="for the sweeps and their report (default: sweeps/<paper>)")
    parser.add_argument("--only", metavar="A,B", default="", help="just these sweeps")
    _set(parser, "seeds=1")
    parser.add_argument("--dry-run", action="store_true", help="list the data to fetch, the trials and the cost")
    _where(parser)


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="where the sweep will go (default: sweeps/<preset>)")
    parser.add_argument("--config", metavar="FILE", type=Path, help="the sweep's YAML file of settings")
    _set(parser, "run.device=cuda")
    for keyword in ("preset", "data", "shift"):
        _flag(parser, FLAGS[keyword])
    parser.set_defaults(dry_run=False)
    _where(parser)


def _status(parser: argparse.ArgumentParser) -> None:
    _folder(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def _report(parser: argparse.ArgumentParser) -> None:
    _folder(parser)
    parser.add_argument("others", metavar="DIR", nargs="*", help="further sweeps, for one report over all of them")
    parser.add_argument("--out", metavar="DIR", help="the folder for that report")
    parser.add_argument("--metric", default="ece", help="what the components' effects are shown on (default: ece)")
    parser.add_argument("--split", help="and on which split (default: shift, the mean of the sites, or else test)")


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", type=Path, help="a sweep's best/ folder")
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="an image or a folder of them; a text or a .txt file of one a line; a table; an .npy or .npz file",
    )
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="a .csv or .npz file (default: CSV on standard output)"
    )
    parser.add_argument("--keep", metavar="A,B", default="", help="columns of the input to copy, such as an identifier")
    parser.add_argument("--costs", metavar="CLASS=COST", help="name the class of least cost; missing others costs 1")
    parser.add_argument("--threshold", metavar="P", type=float, help="name the positive class from this probability")
    parser.add_argument("--min-recall", metavar="R", type=float, help="name it so that this share of it is found")
    parser.add_argument("--positive", metavar="CLASS", help="the class to detect (default: the bundle's)")
    parser.add_argument("--coverage", metavar="C", type=float, help="add `set`: holds the true class this often")
    parser.add_argument("--by-class", action="store_true", help="with --coverage: hold it for each class")
    parser.add_argument("--max-error", metavar="E", type=float, help="add `accepted`: wrong at most this often")
    parser.add_argument("--unfamiliar", action="store_true", help="add `unfamiliar`: far from the training data")
    parser.add_argument("--batch-size", metavar="N", type=int, default=64, help="default: 64")
    _bundle_options(parser, "data.input_column=body")


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 nothing is clearly wrong, 2 bad input, 3 the inputs have drifted, the class frequencies\n"
        "have changed, a guarantee is broken, or the probabilities are clearly miscalibrated."
    )
    parser.add_argument("bundle", metavar="BUNDLE", type=Path, help="a sweep's best/ folder")
    parser.add_argument("data", metavar="DATA", type=Path, help="a table, a folder or arrays, with or without labels")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--out", metavar="DIR", type=Path, help="write a page with plots there")
    parser.add_argument("--coverage", metavar="C", type=float, default=0.9, help="the sets to check (default: 0.9)")
    parser.add_argument("--by-class", action="store_true", help="check the sets that hold it for each class")
    parser.add_argument("--max-error", metavar="E", type=float, default=0.05, help="the error to check (default: 0.05)")
    parser.add_argument("--min-recall", metavar="R", type=float, help="the recall to check (default: 0.9)")
    parser.add_argument("--positive", metavar="CLASS", help="the class to detect (default: the bundle's)")
    parser.add_argument("--batch-size", metavar="N", type=int, default=64, help="default: 64")
    _bundle_options(parser, "data.label_column=outcome")


def _calibrate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SCORES|BUNDLE",
        type=Path,
        help="a table with label and probability, logit, p(<class>) or logit(<class>); an .npz file with val_logits, "
        "val_labels, test_logits and test_labels; or a bundle, with --data, --unlabelled or --priors",
    )
    parser.add_argument("--data", metavar="PATH", type=Path, help="new labelled data, in any layout that sweep reads")
    parser.add_argument(
        "--unlabelled",
        metavar="PATH",
        type=Path,
        help="a new site's inputs, to adapt a bundle to; with a few labels in --data, or with --priors",
    )
    parser.add_argument("--positive", metavar="CLASS", help="of two classes, the one that a single column scores")
    parser.add_argument(
        "--priors",
        metavar="A=0.9,B=0.1",
        help="the classes' new frequencies; `same`; or `estimate` from unlabelled --data",
    )
    parser.add_argument("--calibrators", metavar="A,B", default="", help="default: all that suit the data")
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: <name>-calibrator, or <name>-recalibrated")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _bundle_options(parser, "adats.epochs=100")


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", type=Path, help="a sweep's best/ folder")
    parser.add_argument("--onnx", metavar="FILE", type=Path, required=True, help="the file to write")
    _trust(parser)


def _flag(parser: argparse.ArgumentParser, flag: Flag) -> None:
    if flag.kind is bool:
        parser.add_argument(flag.name, action="store_const", const=True, help=flag.help)
    elif flag.kind is list:
        parser.add_argument(flag.name, metavar=flag.metavar, action="append", help=flag.help)
    else:
        parser.add_argument(flag.name, metavar=flag.metavar, type=flag.kind, help=flag.help)


def _trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust-plugins", action="store_true", help="run the plug-in code that a bundle holds")


def _bundle_options(parser: argparse.ArgumentParser, example: str) -> None:
    _set(parser, example)
    parser.add_argument("--device", default="cpu", help="where the bundle's network runs (default: cpu)")
    _trust(parser)


def _set(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument(
        "--set", metavar="KEY=VALUE", action="append", default=[], help=f"any setting, such as {example}; repeatable"
    )


def _ui(parser: argparse.ArgumentParser) -> None:
    _folder(parser)
    parser.add_argument("--port", type=int, help="on 127.0.0.1 (default: 5000, or a free one if that is taken)")


def _fetch(parser: argparse.ArgumentParser) -> None:
    _folder(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to put it (default: sweeps/<its name>)")


def _folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="DIR",
        nargs="?",
        help="the sweep (default: the default preset's, or else the latest in sweeps/)",
    )
    _where(parser)


def _where(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--local", action="store_true", help="stay on this machine, even if a cluster is up")
    group.add_argument(
        "--cluster",
        metavar="FILE",
        type=Path,
        help="use this cluster (default: ./cluster.yaml, once `ray up` has started it)",
    )
