"""Measures what the winner's bundle costs to serve, so that the verdict can state its price."""

import time
from dataclasses import replace

import torch

from orchestrator.results.outcome import Outcome
from orchestrator.store.folder import BEST
from orchestrator.store.records import Serving
from trainables.data.base import Data
from trainables.shipping.contents import Contents

_ROUNDS = 5


def with_serving_cost(outcome: Outcome, bundle: Contents, inputs: Data) -> Outcome:
    """A run that keeps its winner keeps the figures too, so that it changes no file."""
    if outcome.plan.serving:
        return outcome
    megabytes = sum(outcome.folder.store.sizes(BEST).values()) / 1e6
    row = inputs.splits["train"].read(torch.arange(1))
    seconds = min(_seconds(bundle, row) for _ in range(_ROUNDS))
    serving = Serving(megabytes=megabytes, milliseconds=float(f"{1000 * seconds:.2g}"))
    return replace(outcome, plan=outcome.plan.model_copy(update={"serving": serving}))


@torch.no_grad()
def _seconds(bundle: Contents, row: torch.Tensor) -> float:
    started = time.perf_counter()
    bundle.module(row)
    return time.perf_counter() - started
