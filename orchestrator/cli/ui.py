"""``peacock ui``: a light MLflow server on loopback, over a store that is first caught up with the records."""

import argparse
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil

from orchestrator.cli.reading import cluster_holding, folder_named
from orchestrator.errors import DONE, SweepStopped
from orchestrator.results.outcome import Outcome
from orchestrator.store.folder import MLFLOW_LOG, SweepFolder
from orchestrator.store.lock import Busy, exclusive
from orchestrator.terminal import say
from orchestrator.tracking.comparison import Comparison
from trainables.errors import InputError

_USUAL_PORT = 5000


def ui(args: argparse.Namespace) -> int:
    port = _free_port(args.port)
    if cluster := cluster_holding(args):
        return cluster.peacock("ui", args.folder, f"--port={port}", tunnel=port)
    folder = folder_named(args.folder)

    from orchestrator.tracking.mlflow_comparison import comparison_link  # slow to import
    from orchestrator.tracking.mlflow_store import MlflowStore

    store = MlflowStore(folder.local_files(), folder.store.url)
    identity = folder.identity()
    _catch_up(folder)
    try:
        link = comparison_link(*store.open(identity.name), identity.id)
    except Exception as error:
        raise SweepStopped(f"Cannot open MLflow's store: {str(error).strip().splitlines()[0]}") from None
    if store.is_server:
        print(f"{store.uri.rstrip('/')}/{link}")
        return DONE
    _serve(store.uri, port, folder.local_files() / MLFLOW_LOG, f"http://127.0.0.1:{port}/{link}")
    return DONE


def _catch_up(folder: SweepFolder) -> None:
    from orchestrator.tracking.mirror import Mirror

    with suppress(Busy), exclusive(folder.store):  # while a sweep runs, its driver is the only writer
        plan, records = folder.plan(), folder.records()
        comparison = Comparison.of(Outcome.of(folder, plan, records)) if plan and plan.complete else None
        mirror = Mirror(is_live=False)
        mirror.follow(folder.store.url, plugins=())
        if mirror.send(records, studies={}):
            mirror.conclude(comparison)
        mirror.end("FINISHED" if comparison else "KILLED")
        for note in mirror.news()[0]:
            say(note)


def _serve(uri: str, port: int, log: Path, link: str) -> None:
    say("Starting MLflow...")
    address = ["--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port)]
    with log.open("ab") as output:
        server = psutil.Popen(
            [sys.executable, "-m", "mlflow", "server", *address, "--workers", "1", "--no-serve-artifacts"],
            env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            cwd=log.parent,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        while server.poll() is None and not _is_healthy(port):
            time.sleep(0.2)
        if server.poll() is None:
            print(link, flush=True)
            say("Open that link. Ctrl-C stops the server.")
            server.wait()
        raise SweepStopped(f"The MLflow server ended. Its messages are in {log}.")
    except KeyboardInterrupt:
        pass
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _is_healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _free_port(wanted: int | None) -> int:
    for port in [_USUAL_PORT, 0] if wanted is None else [wanted]:
        with suppress(OSError, OverflowError), socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {wanted} is not available. Choose another with --port.")
