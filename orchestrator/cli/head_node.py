"""The head node's side of a cluster: runs a sweep as a Ray job, so that it outlives the connection."""

import asyncio
import logging
import os
import shlex
import sys
import time
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli import exit_status
from orchestrator.cli.reading import folder_named
from orchestrator.cli.running import run_check, run_reproduction, run_request
from orchestrator.errors import DONE, FAILED, INTERRUPTED, SweepStopped
from orchestrator.executors.cluster import Submission
from orchestrator.terminal import say
from search_spaces.request import Request
from trainables.support.cache import cache_home, digest

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

_JOBS_API = "http://127.0.0.1:8265"
_REQUEST = "peacock_request"


def submit() -> int:
    """Read a request from standard input, and follow the job that runs it, starting one if there is none."""
    submission = Submission.model_validate_json(sys.stdin.read())
    request = submission.work
    client = _client()
    name = digest(request.model_dump(mode="json"))
    job = next((job for job, asked in _active_jobs(client).items() if asked == name), None)
    if job:
        say(f"Attached to the job {job}, which was already running.")
    else:
        job = f"peacock-{request.study if isinstance(request, Request) else 'paper'}-{uuid.uuid4().hex[:8]}"
        _job_file(job, "json").touch(0o600)  # it may hold credentials
        _job_file(job, "json").write_text(submission.model_dump_json())
        # A job's log joins both streams, so the results go to a file and reach the user's standard output.
        entrypoint = shlex.join(["exec", sys.executable, "-m", __spec__.name, "run", job])
        client.submit_job(
            entrypoint=f"{entrypoint} > {shlex.quote(str(_job_file(job, 'out')))}",
            submission_id=job,
            metadata={_REQUEST: name},
            runtime_env={"env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": "60"}},
        )
    asyncio.run(_relay(client, job))
    info = client.get_job_info(job)
    if _job_file(job, "out").exists():
        print(_job_file(job, "out").read_text(), end="")
    if info.status == "STOPPED":
        return INTERRUPTED
    if info.driver_exit_code is None or info.driver_exit_code < 0:
        raise SweepStopped(f"The job ended unexpectedly. Run the same command to resume. {info.message}")
    return info.driver_exit_code if info.status == "SUCCEEDED" or info.driver_exit_code else FAILED


def stop() -> int:
    client = _client()
    jobs = _active_jobs(client)
    for job in jobs:
        client.stop_job(job)
        while not client.get_job_status(job).is_terminal():
            time.sleep(0.5)
    print(f"Stopped {', '.join(jobs)}. The command that started it resumes it." if jobs else "No sweep is running.")
    return DONE


def main() -> int:
    action, *arguments = sys.argv[1:]
    if action == "run":
        submission = Submission.model_validate_json(_job_file(arguments[0], "json").read_text())
        os.environ.update(submission.environment)
        work = submission.work
        return run_request(work) if isinstance(work, Request) else run_reproduction(work)
    if action == "check":
        submission = Submission.model_validate_json(sys.stdin.read())
        assert isinstance(submission.work, Request)
        os.environ.update(submission.environment, RAY_ADDRESS="auto")
        return run_check(submission.work)
    if action == "pack":
        from orchestrator.cli.fetch import pack  # imports PyTorch

        pack(folder_named(arguments[0] if arguments else None), sys.stdout.buffer)
        return DONE
    return {"submit": submit, "stop": stop}[action]()


def _client() -> "JobSubmissionClient":
    from ray.job_submission import JobSubmissionClient

    logging.getLogger(JobSubmissionClient.__module__).setLevel(logging.WARNING)  # it announces each log's end
    try:
        return JobSubmissionClient(_JOBS_API)
    except OSError as error:
        raise SweepStopped(f"Ray is not running on the head. Start it with `ray up`. ({error})") from None


def _active_jobs(client: "JobSubmissionClient") -> dict[str, str]:
    """The request that each unfinished sweep job is running."""
    jobs = (job for job in client.list_jobs() if not job.status.is_terminal())
    return {
        job.submission_id: job.metadata[_REQUEST]
        for job in jobs
        if job.submission_id and job.metadata and _REQUEST in job.metadata
    }


async def _relay(client: "JobSubmissionClient", job: str) -> None:
    async for text in client.tail_job_logs(job):
        own = (
            line for line in text.splitlines(True) if "job_manager.py" not in line and "Running entrypoint" not in line
        )
        print(*own, sep="", end="", file=sys.stderr, flush=True)


def _job_file(job: str, suffix: str) -> Path:
    folder = cache_home() / "jobs"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{job}.{suffix}"


if __name__ == "__main__":
    sys.exit(exit_status(main))
