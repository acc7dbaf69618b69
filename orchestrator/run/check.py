"""``peacock check``: tries what a sweep will need, and trains nothing."""

import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from orchestrator.executors.base import Context, Executor
from orchestrator.executors.node_checks import Finding, attempt, check_all_reduce, check_this_node
from orchestrator.executors.placement import executor_for
from orchestrator.run.prepare import prepare, worker_context
from orchestrator.store.files import Store
from orchestrator.terminal import redirected
from orchestrator.tracking.mlflow_store import MlflowStore
from search_spaces.request import Request


def check(request: Request) -> list[tuple[str, Finding]]:
    """Each finding, with where it was made."""
    folder, views, plan = prepare(request, will_train=False)
    context = worker_context(request, folder, plan.settings, views)
    store = folder.store
    token = f".check-{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as scratch, redirected(log := Path(scratch, "log")) as terminal:
        store.write(f"{token}/driver", b"")
        try:
            with executor_for(plan.settings.run, log, partial(print, file=terminal)) as executor:
                findings = list(_on_nodes(context, executor, token))
        finally:
            store.delete(token)
        return [*findings, ("driver", attempt("MLflow", partial(_mlflow, Path(scratch), store)))]


def _on_nodes(context: Context, executor: Executor, token: str) -> Iterator[tuple[str, Finding]]:
    wants_gpu = bool(executor.allocation().gpus)
    executor.call(int)  # so that a cluster which scales from zero brings up a worker
    answers = executor.on_every_node(check_this_node, context, f"{token}/driver", wants_gpu)
    for node, answer in answers.items():
        findings = [Finding("start", False, str(answer))] if isinstance(answer, BaseException) else answer
        yield from ((node, finding) for finding in findings)

    def all_reduce() -> str:
        workers = executor.together(check_all_reduce, f"{context.url}/{token}")
        return f"{workers} workers agree" if workers > 1 else "not needed: there is one worker"

    yield "all", attempt("all-reduce", all_reduce)


def _mlflow(scratch: Path, storage: Store) -> str:
    store = MlflowStore(scratch, storage.url)
    try:
        client, experiment = store.open("check")
        run = client.create_run(experiment).info.run_id
        client.log_metric(run, "check", 1)
        client.log_text(run, "", "check.txt")
        client.delete_run(run)
    except Exception as error:
        raise ConnectionError(f"{store.shown_uri}: {store.reason(error)}") from None
    where = "a new SQLite file" if store.file and store.file.parent == scratch else store.shown_uri
    return f"logs a metric and a file to {where}"
