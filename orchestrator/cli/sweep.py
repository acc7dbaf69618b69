"""``peacock sweep``: gathers the request, and runs it here or hands it to a cluster."""

import argparse

from orchestrator.errors import DONE, FAILED
from orchestrator.executors.cluster import cluster_for_work
from search_spaces.documents import assignments
from search_spaces.request import Request
from search_spaces.shortcuts import shortcut_settings


def run(args: argparse.Namespace) -> int:
    layers = [*assignments(args.set), *shortcut_settings(args.study, vars(args))]
    request = Request.gather(args.study, args.config, layers, args.out, args.dry_run)
    if cluster := cluster_for_work(args):
        return cluster.submit(request)
    return run_request(request)


def run_request(request: Request) -> int:
    from orchestrator.report.terminal import format_outcome
    from orchestrator.run.flow import start  # imports PyTorch, which a usage error need not wait for

    outcome = start(request)
    if isinstance(outcome, str):
        print(outcome)
        return DONE
    print(format_outcome(outcome))
    return FAILED if outcome.failures else DONE
