"""Ray's exceptions as a trial's failures."""

from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from orchestrator.executors.failures import classify
from orchestrator.store.records import Failure


def classify_on_ray(error: BaseException) -> Failure:
    original = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(original, OutOfMemoryError):  # Ray's monitor ended the worker
        return classify(MemoryError(str(original)))
    return classify(original, "crash" if isinstance(error, RayError) else "error")
