"""``peacock sweep``: gathers the request, and runs it here or hands it to a cluster."""

import argparse
import os

from orchestrator.arguments import flag_settings
from orchestrator.cluster.launcher import find_cluster
from orchestrator.execution import environment
from search_spaces.documents import assignment, nested
from search_spaces.request import Request


def run(args: argparse.Namespace) -> int:
    flags = [*map(assignment, args.set), *(nested(key, value) for key, value in flag_settings(args).items())]
    request = Request.gather(args.study, args.config, flags, args.out, args.dry_run)
    if args.local:
        os.environ.pop("RAY_ADDRESS", None)
    if cluster := find_cluster(args):
        return cluster.submit(request)
    return run_request(request)


def run_request(request: Request) -> int:
    environment.configure()
    from orchestrator.launching import launch  # imports Ray, which must come after its settings

    return launch(request)
