"""``peacock status``: reads the records, and needs neither Ray nor PyTorch."""

import argparse
import json

from orchestrator.commands.finding import cluster_holding, folder_named
from orchestrator.errors import DONE
from orchestrator.folder.lock import is_running
from orchestrator.folder.results import count_trials, describe
from orchestrator.selection import Verdict
from orchestrator.terminal.outcome import format_outcome


def run(args: argparse.Namespace) -> int:
    if cluster := cluster_holding(args):
        return cluster.peacock("status", args.folder, "--json" if args.json else None)
    folder = folder_named(args.folder)
    plan, records = folder.current_plan(), folder.records()
    counts, verdict = count_trials(plan, records), Verdict.of(plan, records)
    state = "running" if is_running(folder.store) else "finished" if plan.complete else "interrupted"
    if args.json:
        winner, baseline = (describe(c, plan.objective) for c in (verdict.winner, verdict.baseline))
        print(
            json.dumps(
                {
                    "study": plan.study,
                    "state": state,
                    "trials": counts,
                    "winner": winner,
                    "baseline": baseline,
                }
            )
        )
        return DONE
    tally = ", ".join(f"{count} {name}" for name, count in counts.items() if count and name != "total")
    advice = " Run the same command to resume it." if state == "interrupted" else ""
    print(f"{plan.study} in {folder} is {state}. Of {counts['total']} trials: {tally}.{advice}\n")
    print(format_outcome(folder, plan, records, verdict))
    return DONE
