"""``peacock report``: writes the page and the tables from what has finished so far, for one sweep or several."""

import argparse

from orchestrator.cli.finding import cluster_holding, folder_named
from orchestrator.errors import DONE
from orchestrator.results.outcome import Outcome
from orchestrator.store.folder import REPORT, TABLES, locate, open_store
from trainables.errors import InputError


def run(args: argparse.Namespace) -> int:
    if args.others and not args.out:
        raise InputError("A report over several sweeps needs a folder of its own. Add --out DIR.")
    if args.out and (args.metric != "ece" or args.split):
        raise InputError("--metric and --split choose the effects in one sweep's own report. Drop them, or --out.")
    if cluster := cluster_holding(args):
        flags = (f"--{name}={value}" for name in ("metric", "split", "out") if (value := getattr(args, name)))
        status = cluster.peacock("report", args.folder, *args.others, *flags)
        if status == DONE:
            print("`peacock fetch` brings a sweep and its own report to this machine, where this command works too.")
        return status
    folders = [folder_named(name) for name in (args.folder, *args.others)]
    from orchestrator.report.combined import write_combined_report  # slow to import
    from orchestrator.report.page import write_report

    if args.out:
        place = locate(args.out, "")
        print(write_combined_report(folders, open_store(place)))
    else:
        place = str(folders[0])
        print(write_report(Outcome.read(folders[0]), args.metric.lower(), args.split))
    print(f"\nReport:  {place}/{REPORT}\nTables:  {place}/{TABLES}/")
    return DONE
