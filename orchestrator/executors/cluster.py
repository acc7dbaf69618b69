"""The launching machine's side of a cluster: finds it, and runs commands on its head over SSH."""

import argparse
import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from orchestrator.errors import FAILED, INTERRUPTED, SweepStopped
from orchestrator.terminal import redirected, say
from search_spaces.documents import read_document
from search_spaces.papers import Reproduction
from search_spaces.request import Request
from trainables.errors import InputError
from trainables.parts.options import Strict
from trainables.support.cache import cache_home, digest

_DEFAULT_FILE = Path("cluster.yaml")
_ENVIRONMENT = "~/.peacock-env"
"""Written on every node by the cluster file's setup commands."""
_HEAD_NODE = ("-m", "orchestrator.cli.head_node")
_SSH_FAILED = 255
# As `ray up` does, accept any host key: a cloud gives the same address to new machines.
_SSH_OPTIONS = (
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
    "LogLevel=ERROR",
    "ServerAliveInterval=15",
    "ConnectTimeout=30",
)
_NO_HEAD = re.compile(r"Head node of cluster .* not found")
_FORWARDED = ("MLFLOW_TRACKING_", "MLFLOW_S3_", "DATABRICKS_HOST", "DATABRICKS_TOKEN")
_THIS_MACHINE = (None, "localhost", "127.0.0.1", "::1")


class Submission(Strict):
    """What the launching machine sends to the head."""

    work: Request | Reproduction
    environment: dict[str, str]
    """Where to track, and the credentials for it."""

    @classmethod
    def of(cls, work: Request | Reproduction) -> Self:
        uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        is_remote = uri.startswith("databricks") or urlsplit(uri).hostname not in _THIS_MACHINE
        if uri and not is_remote:
            say("Note: the cluster cannot reach MLFLOW_TRACKING_URI on this machine, so it tracks on its head.")
        forwarded = {name: value for name, value in os.environ.items() if is_remote and name.startswith(_FORWARDED)}
        return cls(work=work, environment=forwarded)


class _NoHead(InputError):
    """The provider answered, and has no head node for the cluster."""


def find_cluster(args: argparse.Namespace) -> "Cluster | None":
    """Decides from local files alone, so no cloud is called for a cluster that was never launched."""
    if args.cluster:
        return Cluster(args.cluster)
    if args.local or os.environ.get("RAY_ADDRESS") or not _DEFAULT_FILE.is_file():
        return None
    cluster = None
    with suppress(InputError):  # some other tool's file of the same name
        cluster = Cluster(_DEFAULT_FILE)
    return cluster if cluster and cluster.was_launched() and cluster.is_still_up() else None


def cluster_for_work(args: argparse.Namespace) -> "Cluster | None":
    """For a command that would otherwise join Ray. ``--local`` then sets ``RAY_ADDRESS`` aside too."""
    if args.local:
        os.environ.pop("RAY_ADDRESS", None)
    return find_cluster(args)


class Cluster:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._config = read_document(file)
        if not isinstance(self._config.get("provider"), dict):
            raise InputError(f"{file} is not a Ray cluster file: it has no `provider` section.")
        self._name = self._config.get("cluster_name", "default")
        self._marker = cache_home() / "clusters" / digest([str(file.resolve()), *_signature(self._config)])

    def was_launched(self) -> bool:
        """``ray up`` leaves its resolved settings in the temporary folder. Our marker outlasts a reboot."""
        return bool(self._traces()) or self._marker.exists()

    def is_still_up(self) -> bool:
        """``ray down`` leaves those traces, so they go here once the provider says that the head has."""
        try:
            return bool(self._login)
        except _NoHead:
            for path in [*self._traces(), self._marker]:
                path.unlink(missing_ok=True)
            say(f"Note: the cluster '{self._name}' is down, so commands stay on this machine until the next `ray up`.")
            return False

    def _traces(self) -> list[Path]:
        found = []
        for path in Path(tempfile.gettempdir()).glob("ray-config-*"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                if _signature(json.loads(path.read_text())["config"]) == _signature(self._config):
                    found.append(path)
        return found

    def submit(self, request: Request | Reproduction) -> int:
        """Start the sweep as a Ray job, or attach to it if it is running, and stream its progress."""
        command = self._ssh(*_HEAD_NODE, "submit")
        say(f"Running on the cluster '{self._name}' ({self._file}); --local would stay on this machine.")
        detached = "The sweep goes on there. The same command attaches again, and `peacock stop` stops it."
        try:
            status = subprocess.run(command, input=Submission.of(request).model_dump_json().encode()).returncode
        except KeyboardInterrupt:
            say(f"\nDetached. {detached}")
            return INTERRUPTED
        if status == _SSH_FAILED:
            raise SweepStopped(f"The connection to the cluster failed. If the sweep had started: {detached}")
        return status

    def check(self, request: Request) -> int:
        return self._run(self._ssh(*_HEAD_NODE, "check"), Submission.of(request).model_dump_json())

    def peacock(self, *arguments: str | None, tunnel: int | None = None) -> int:
        """Run a ``peacock`` command on the head. A server gets a terminal, so that it ends with the connection."""
        forward = (
            ["-tt", "-o", "ExitOnForwardFailure=yes", "-L", f"127.0.0.1:{tunnel}:127.0.0.1:{tunnel}"] if tunnel else []
        )
        return self._run(self._ssh("-m", "orchestrator", *arguments, "--local", flags=forward))

    def stop(self) -> int:
        return self._run(self._ssh(*_HEAD_NODE, "stop"))

    def packing(self, folder: str | None) -> subprocess.Popen[bytes]:
        """A process that writes a sweep's files to its standard output, as a tar stream."""
        command = self._ssh(*_HEAD_NODE, "pack", folder)
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    def _run(self, command: list[str], sent: str = "") -> int:
        status = subprocess.run(command, input=sent.encode()).returncode
        return FAILED if status == _SSH_FAILED else status

    def _ssh(self, *python_arguments: str | None, flags: Sequence[str] = ()) -> list[str]:
        remote = f". {_ENVIRONMENT} && exec python {shlex.join(filter(None, python_arguments))}"
        return ["ssh", *flags, *self._login, remote]

    @cached_property
    def _login(self) -> list[str]:
        """Asks the provider where the head is."""
        from ray.autoscaler import sdk

        try:
            with redirected(Path(os.devnull)):  # Ray narrates every step
                config = sdk.bootstrap_config(dict(self._config))
                address = sdk.get_head_node_ip(config)
        except Exception as error:
            raise (_NoHead if _NO_HEAD.search(str(error)) else InputError)(
                f"The cluster '{self._name}' cannot be reached ({str(error).strip().splitlines()[0]}). "
                f"Start it with `ray up {self._file}`, or add --local to stay on this machine."
            ) from None
        self._marker.parent.mkdir(parents=True, exist_ok=True)
        self._marker.touch()
        auth = config["auth"]
        options = [
            *_SSH_OPTIONS,
            *([f"ProxyCommand={auth['ssh_proxy_command']}"] if "ssh_proxy_command" in auth else []),
        ]
        key = ["-i", str(Path(auth["ssh_private_key"]).expanduser())] if "ssh_private_key" in auth else []
        return [*key, *(f"-o{option}" for option in options), "-l", auth["ssh_user"], address]


def _signature(config: dict[str, Any]) -> list[Any]:
    provider = config["provider"]
    return [config.get("cluster_name", "default"), *(provider.get(key) for key in ("type", "region", "head_ip"))]
