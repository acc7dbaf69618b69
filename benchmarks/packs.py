"""Training all subsets in packs, beside one at a time; and how a pack's time grows with the rows and the seeds.

Both sides train for a few epochs on one thread. Of the trials that train alone, every seventh is timed, and scaled.
Run: python -m benchmarks.packs ROUNDS [KEY=VALUE ...], with a sweep's settings such as data.path=photos
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from benchmarks.timing import compare, in_turns
from orchestrator.executors.placement import InProcess
from orchestrator.run.encode import encode
from orchestrator.run.memory import fit_packs
from orchestrator.run.plan import Plan
from orchestrator.run.prepare import prepare
from search_spaces.documents import assignments
from search_spaces.request import Request
from trainables.data.base import Data, Split
from trainables.learners.network import NetworkLearner
from trainables.learners.training.pack import Pack, pack_kind
from trainables.support.hardware import worker_device

EPOCHS = 3
STRIDE = 7
CPU = torch.device("cpu")


def alone(learners: Sequence[NetworkLearner], data: Data) -> None:
    for learner in learners:
        trainer = learner.start(data, 0, CPU)
        for _ in range(EPOCHS):
            trainer.run_epoch()


def packed(plan: Plan, learners: Sequence[NetworkLearner], data: Data, seeds: int = 1) -> None:
    """In the packs that a sweep would make."""
    by_kind = defaultdict(list)
    for learner in learners:
        by_kind[pack_kind(learner, data.info)].append(learner)
    for alike in by_kind.values():
        for first in range(0, len(alike), plan.pack_size):
            members = alike[first : first + plan.pack_size]
            for own in torch.arange(seeds).split(plan.pack_size // len(members)):
                pack = Pack(members, own.tolist(), data, CPU)
                for _ in range(EPOCHS):
                    pack.run_epoch()


def repeated(data: Data, times: int) -> Data:
    def of(split: Split) -> Split:
        rows = torch.arange(len(split)).repeat(times)
        return Split(split.read(rows), split.labels[rows], None if split.groups is None else split.groups[rows])

    augmented = None if data.augmented is None else data.augmented.repeat(1, times, 1)
    return replace(
        data, splits={name: of(data.splits[name]) for name in ("train", "calib", "val")}, augmented=augmented
    )


def main(rounds: int, settings: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        folder, views, plan = prepare(Request.gather("components", None, assignments(settings), out, False))
        executor = InProcess(plan.settings.run)
        data = encode(views, plan.settings.training, folder, executor, sys.stderr).data
    data = data.resident_on(worker_device(cpus=1, gpus=0))
    plan = fit_packs(plan, data, executor.allocation())
    if plan.pack_size < 2:
        raise SystemExit("A sweep would not pack these trials.")
    learners = list(plan.networks.values())
    sample = learners[::STRIDE]
    few = learners[:8]
    alone(learners[:1], data)  # pays for the imports
    actions = {
        "alone": partial(alone, sample, data),
        "packed": partial(packed, plan, learners, data),
        "few": partial(packed, plan, few, data),
        "rows": partial(packed, plan, few, repeated(data, 10)),
        "seeds": partial(packed, plan, few, data, 10),
    }
    times = in_turns(actions, rounds, warm_up=0)
    all_alone = [seconds * len(learners) / len(sample) for seconds in times["alone"]]
    compare(f"alone / in packs of up to {plan.pack_size}", all_alone, times["packed"])
    compare("ten times the rows", times["rows"], times["few"], at_most=11)
    compare("ten times the seeds", times["seeds"], times["few"], at_most=11)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
