"""``peacock stop``: ends the sweeps that run as jobs on a cluster."""

import argparse

from orchestrator.executors.cluster import find_cluster
from trainables.errors import InputError


def run(args: argparse.Namespace) -> int:
    cluster = find_cluster(args)
    if cluster is None:
        raise InputError("No cluster is in use: name one with --cluster FILE. Ctrl-C stops a sweep on this machine.")
    return cluster.stop()
