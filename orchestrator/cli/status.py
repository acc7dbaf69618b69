"""``peacock status``: reads the records, and needs neither Ray nor PyTorch."""

import argparse
import json

from orchestrator.cli.finding import cluster_holding, folder_named
from orchestrator.errors import DONE
from orchestrator.report.summary import describe
from orchestrator.report.terminal import format_outcome
from orchestrator.results.outcome import Outcome
from orchestrator.store.lock import is_running


def run(args: argparse.Namespace) -> int:
    if cluster := cluster_holding(args):
        return cluster.peacock("status", args.folder, "--json" if args.json else None)
    folder = folder_named(args.folder)
    outcome = Outcome.read(folder)
    plan = outcome.plan
    counts = outcome.counts
    state = "running" if is_running(folder.store) else "finished" if plan.complete else "interrupted"
    if args.json:
        status = {
            "study": plan.study,
            "state": state,
            "trials": counts,
            "winner": describe(outcome.verdict.winner, plan.objective),
            "baseline": describe(outcome.verdict.baseline, plan.objective),
            "warnings": outcome.warnings,
        }
        print(json.dumps(status))
        return DONE
    tally = ", ".join(f"{count} {name}" for name, count in counts.items() if count and name != "total")
    advice = " Run the same command to resume it." if state == "interrupted" else ""
    print(f"{plan.study} in {folder} is {state}. Of {counts['total']} trials: {tally}.{advice}\n")
    print(format_outcome(outcome))
    return DONE
