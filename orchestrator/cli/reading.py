"""The commands that read a sweep, ``status`` and ``report``, and how a command finds the sweep that it means."""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import DONE
from orchestrator.report.summary import describe
from orchestrator.report.terminal import format_outcome
from orchestrator.results.outcome import Outcome
from orchestrator.store.folder import IDENTITY, PLAN, REPORT, TABLES, SweepFolder, locate, open_store
from orchestrator.store.lock import is_running
from search_spaces.request import default_preset
from trainables.errors import InputError

if TYPE_CHECKING:
    from orchestrator.executors.cluster import Cluster


def status(args: argparse.Namespace) -> int:
    """It needs neither Ray nor PyTorch."""
    if cluster := cluster_holding(args):
        return cluster.peacock("status", args.folder, "--json" if args.json else None)
    folder = folder_named(args.folder)
    outcome = Outcome.read(folder)
    plan = outcome.plan
    counts = outcome.counts
    state = "running" if is_running(folder.store) else "finished" if plan.complete else "interrupted"
    if args.json:
        answer = {
            "study": plan.study,
            "state": state,
            "trials": counts,
            "winner": describe(outcome.winner, plan.objective),
            "baseline": describe(outcome.baseline, plan.objective),
            "warnings": outcome.warnings,
        }
        print(json.dumps(answer))
        return DONE
    tally = ", ".join(f"{count} {name}" for name, count in counts.items() if count and name != "total")
    advice = " Run the same command to resume it." if state == "interrupted" else ""
    standing = f"{plan.study} in {folder} is {state}. Of {counts['total']} trials: {tally}.{advice}"
    print(format_outcome(outcome, standing))
    return DONE


def report(args: argparse.Namespace) -> int:
    """From what has finished so far, for one sweep or several."""
    if args.others and not args.out:
        raise InputError("A report over several sweeps needs a folder of its own. Add --out DIR.")
    if args.out and (args.metric != "ece" or args.split):
        raise InputError("--metric and --split choose the effects in one sweep's own report. Drop them, or --out.")
    if cluster := cluster_holding(args):
        flags = (f"--{name}={value}" for name in ("metric", "split", "out") if (value := getattr(args, name)))
        ending = cluster.peacock("report", args.folder, *args.others, *flags)
        if ending == DONE:
            print("`peacock fetch` brings a sweep and its own report to this machine, where this command works too.")
        return ending
    folders = [folder_named(name) for name in (args.folder, *args.others)]
    from orchestrator.papers.combined import write_combined_report  # slow to import
    from orchestrator.papers.sections import paper_sections
    from orchestrator.report.page import write_report

    if args.out:
        place = locate(args.out, "")
        print(write_combined_report(folders, open_store(place)))
    else:
        place = str(folders[0])
        print(write_report(Outcome.read(folders[0]), paper_sections, args.metric.lower(), args.split))
    print(f"\nReport:  {place}/{REPORT}\nTables:  {place}/{TABLES}/")
    return DONE


def cluster_holding(args: argparse.Namespace) -> "Cluster | None":
    """A folder that exists on this machine is meant, unless ``--cluster`` says otherwise."""
    if args.folder and Path(args.folder, IDENTITY).expanduser().exists() and not args.cluster:
        return None
    from orchestrator.executors.cluster import find_cluster  # slow to import

    return find_cluster(args)


def folder_named(name: str | None) -> SweepFolder:
    url = locate(name, default_preset())
    if name is None and "://" not in url and not Path(url, IDENTITY).exists():
        latest = max(Path(url).parent.glob(f"*/{PLAN}"), key=os.path.getmtime, default=None)
        url = str(latest.parent) if latest else url
    return SweepFolder.existing(url)
