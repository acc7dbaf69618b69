"""Runs a queue of jobs on Ray Tune. Every launch makes a new Tuner: the records do the resuming."""

import tempfile
from collections.abc import Callable
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from orchestrator.executors.base import Context, Job, Queue
from orchestrator.executors.capacity import Allocation
from orchestrator.executors.on_ray.membership import Membership
from orchestrator.executors.on_ray.runners import classify_on_ray, trainable
from orchestrator.store.records import Failure

_MOST_AT_ONCE = 10_000
"""A cluster can grow, so there the relay holds trials back and Tune does not."""


def drain(queue: Queue, context: Context, allocation: Allocation, cuda_works: bool, members: Membership | None) -> None:
    relay = _Relay(queue, allocation, members)
    with tempfile.TemporaryDirectory(prefix="peacock-tune-", ignore_cleanup_errors=True) as scratch:
        tuner = tune.Tuner(
            trainable(context, allocation, cuda_works),
            tune_config=tune.TuneConfig(
                search_alg=_Feed(relay),
                num_samples=-1,
                max_concurrent_trials=_MOST_AT_ONCE if members else allocation.concurrency,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[_Listener(relay)]),
        )
        try:
            tuner.fit()
        except Exception:
            if relay.error is None:
                raise
    if relay.error:
        raise relay.error


class _Relay:
    """Translates Tune's events for the queue."""

    def __init__(self, queue: Queue, allocation: Allocation, members: Membership | None) -> None:
        self._queue = queue
        self._allocation = allocation
        self._members = members
        self._jobs: dict[str, Job] = {}
        self._failures: dict[str, Failure] = {}
        self.error: Exception | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its searcher and callbacks for ``Tuner.restore``, which is never used here."""
        return object, ()

    def suggest(self, trial_id: str) -> Any:
        members = self._members
        if members and len(self._jobs) >= members.concurrency(self._allocation):
            members.ask_for(self._allocation, len(self._jobs) + 1)
            return None
        job = self._guarded(self._queue.take)
        if job is None:
            if members:
                members.ask_for(self._allocation, 0)
            return None if self._jobs else Searcher.FINISHED
        self._jobs[trial_id] = job
        return {"job": job.model_dump_json()}

    def result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "failure" in result:
            self._failures[trial_id] = Failure.model_validate_json(result["failure"])
        elif "epoch" in result and trial_id in self._jobs:
            self._guarded(self._queue.advanced, self._jobs[trial_id], result["epoch"])

    def end(self, trial_id: str, crash: Failure | None) -> None:
        if trial_id in self._jobs:
            self._guarded(self._queue.ended, self._jobs.pop(trial_id), self._failures.pop(trial_id, crash))

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Tune wraps or swallows exceptions from callbacks, so keep the first and raise it until Tune stops."""
        if self.error is None:
            try:
                return call(*arguments)
            except Exception as error:
                self.error = error
        raise self.error


class _Feed(Searcher):
    def __init__(self, relay: _Relay) -> None:
        super().__init__()
        self._relay = relay

    def suggest(self, trial_id: str) -> Any:
        return self._relay.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """The listener handles this, because only it is shown the error."""


class _Listener(tune.Callback):
    def __init__(self, relay: _Relay) -> None:
        self._relay = relay

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        self._relay.result(trial.trial_id, result)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._relay.end(trial.trial_id, None)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        error = trial.get_pickled_error() or ChildProcessError(trial.get_error() or "the worker died")
        self._relay.end(trial.trial_id, classify_on_ray(error))
