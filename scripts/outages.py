"""Puts a sweep through real outages, and compares it with an undisturbed one.

Run from the checkout, as root: python -m scripts.outages [s3] [disk] [postgres]
`disk` mounts a small tmpfs. `postgres` needs Debian's postgresql, and `pip install psycopg2-binary`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import boto3
import psutil

from orchestrator.environment import switch_telemetry_off

switch_telemetry_off()
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
)

from tests.helpers import commands  # noqa: E402  MLflow reads those variables on import
from tests.helpers.s3 import s3_server  # noqa: E402

EPOCHS = 40
TRIALS = 8
SWEEP = [
    "sweep",
    "components",
    "--local",
    "--set=run.executor=ray",
    "--components=dual,cpc,acls",
    f"--epochs={EPOCHS}",
    "--finalists=0",
]
OUTAGE_SECONDS = 60


def s3(out: Path) -> str:
    with s3_server() as server:
        env = {"AWS_ENDPOINT_URL": server.url, "PEACOCK_CACHE": out.with_name("cache")}
        driver = commands.start(*SWEEP, "--out=s3://bucket/sweep", env=env)
        bucket = boto3.resource("s3", endpoint_url=server.url).Bucket("bucket")
        commands.wait_for(lambda: sum("logits" in own.key for own in bucket.objects.all()) >= 2, driver)
        server.down_until = time.monotonic() + OUTAGE_SECONDS
        commands.finish(driver)
        assert server.refused and time.monotonic() > server.down_until
        commands.peacock("fetch", "s3://bucket/sweep", f"--out={out}", env=env)
    return f"One launch outlasted {OUTAGE_SECONDS} s of 503s, in which {server.refused} requests were refused."


def disk(out: Path) -> str:
    (small := out.with_name("small")).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", small], check=True)
    try:
        driver = commands.start(*SWEEP, f"--out={small}/sweep")
        commands.wait_for(lambda: _finished(small / "sweep") >= 2, driver)
        with (small / "filler").open("wb", buffering=0) as filler:
            while driver.poll() is None:  # until the sweep stops, since it frees a checkpoint now and then
                with suppress(OSError):
                    filler.write(bytes(2**20))
                time.sleep(0.001)
        assert "The disk is full" in commands.finish(driver, 1)[1]
        kept = _finished(small / "sweep")
        assert "failed" not in {record["status"] for record in commands.records(small / "sweep")}
        (small / "filler").unlink()
        commands.peacock(*SWEEP, f"--out={small}/sweep")
        commands.assert_tracked_once(commands.summary(small / "sweep")["mlflow"]["tracking_uri"], TRIALS, EPOCHS)
        shutil.copytree(small / "sweep", out)
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)
    return f"The sweep stopped with {kept} trials finished and none failed, and resumed once there was room."


def postgres(out: Path) -> str:
    ports = commands.free_port(), commands.free_port()
    uri = f"http://127.0.0.1:{ports[1]}"
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, "postgres")
        _as_postgres("initdb", "--auth=trust", f"{home}/data")
        with _tracking_server(Path(home), *ports):
            env = {"MLFLOW_TRACKING_URI": uri}
            driver = commands.start(*SWEEP, f"--out={out}", "--set=run.max_concurrent=1", env=env)
            commands.wait_for(lambda: _finished(out) >= 3, driver)
            psutil.Process(driver.pid).suspend()  # or this short sweep would end before the server has stopped
        psutil.Process(driver.pid).resume()
        assert driver.stderr and any("Cannot write to MLflow" in line for line in driver.stderr)
        psutil.Process(driver.pid).suspend()
        at_restart = _finished(out)
        with _tracking_server(Path(home), *ports):
            psutil.Process(driver.pid).resume()
            assert "MLflow is behind" not in commands.finish(driver)[1]
            commands.assert_tracked_once(uri, TRIALS, EPOCHS)
    return f"The server came back with {at_restart} of {TRIALS} trials finished, and has each metric once."


@contextmanager
def _tracking_server(home: Path, database_port: int, port: int) -> Iterator[None]:
    options = f"-h 127.0.0.1 -p {database_port} -k {home}"
    _as_postgres("pg_ctl", "start", f"--pgdata={home}/data", f"--options={options}", f"--log={home}/log")
    store = f"postgresql+psycopg2://postgres@127.0.0.1:{database_port}/postgres"
    command = ["server", "--host=127.0.0.1", f"--port={port}", "--workers=1", f"--backend-store-uri={store}"]
    server = psutil.Popen(
        [sys.executable, "-m", "mlflow", *command, f"--artifacts-destination={home}/artifacts"],
        env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        commands.wait_for(lambda: _answers(f"http://127.0.0.1:{port}/health"), server)
        yield
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
        _as_postgres("pg_ctl", "stop", f"--pgdata={home}/data", "--mode=immediate")


def _as_postgres(program: str, *arguments: str) -> None:
    path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    subprocess.run([path, *arguments], user="postgres", cwd="/", check=True, stdout=subprocess.DEVNULL)


def _answers(url: str) -> bool:
    with suppress(URLError), urlopen(url):
        return True
    return False


def _finished(folder: Path) -> int:
    return sum(record["status"] == "finished" for record in commands.records(folder))


def main() -> None:
    outages = {outage.__name__: outage for outage in (s3, disk, postgres)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(outages)} (default: all)")
    chosen = {name: outages[name] for name in parser.parse_args().names or outages}
    with tempfile.TemporaryDirectory() as scratch:
        calm = Path(scratch, "calm")
        commands.peacock(*SWEEP, f"--out={calm}", "--set=run.executor=process")
        for name, outage in chosen.items():
            said = outage(out := Path(scratch, name))
            commands.assert_same_bytes(calm, out)
            print(f"{name}: {said} Results, weights and logits are the same bytes.", flush=True)


if __name__ == "__main__":
    main()
