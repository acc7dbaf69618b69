"""Works out which sweep a command means, and whether it is here or on a cluster."""

import argparse
import os
from pathlib import Path

from orchestrator.executors.cluster import Cluster, find_cluster
from orchestrator.store.folder import IDENTITY, PLAN, SweepFolder, locate
from search_spaces.request import default_preset


def cluster_holding(args: argparse.Namespace) -> Cluster | None:
    """A folder that exists on this machine is meant, unless ``--cluster`` says otherwise."""
    here = args.folder and Path(args.folder, IDENTITY).expanduser().exists()
    return None if here and not args.cluster else find_cluster(args)


def folder_named(name: str | None) -> SweepFolder:
    url = locate(name, default_preset())
    if name is None and "://" not in url and not Path(url, IDENTITY).exists():
        latest = max(Path(url).parent.glob(f"*/{PLAN}"), key=os.path.getmtime, default=None)
        url = str(latest.parent) if latest else url
    return SweepFolder.existing(url)
