"""``peacock check``: says whether every node can do what a sweep will ask of it."""

import argparse

from orchestrator.errors import DONE, FAILED
from orchestrator.executors.cluster import cluster_for_work
from orchestrator.terminal import format_table
from search_spaces.documents import assignments
from search_spaces.request import Request
from search_spaces.shortcuts import shortcut_settings
from trainables.support.wording import counted

_STUDY = "components"


def run(args: argparse.Namespace) -> int:
    layers = [*assignments(args.set), *shortcut_settings(_STUDY, vars(args))]
    request = Request.gather(_STUDY, args.config, layers, args.out, dry_run=False)
    if cluster := cluster_for_work(args):
        return cluster.check(request)
    return run_check(request)


def run_check(request: Request) -> int:
    from orchestrator.run.check import check  # imports PyTorch, which a usage error need not wait for

    findings = check(request)
    rows = [[where, finding.name, "ok" if finding.works else "FAILED", finding.detail] for where, finding in findings]
    failed = sum(not finding.works for _, finding in findings)
    print(format_table(["where", "check", "result", ""], rows, left=4))
    print(f"\n{counted(failed, 'check')} failed." if failed else "\nEverything works.")
    return FAILED if failed else DONE
