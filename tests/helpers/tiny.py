"""A trainer on a few random images. Run as a script, it is one of two DDP workers."""

import os
import sys

import torch

from trainables import Split
from trainables.criterion.composition import compose
from trainables.criterion.recipe import PEACOCK
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.learners.network import NetworkLearner, Training
from trainables.learners.training.trainer import Trainer
from trainables.networks.base import Network, build_network
from trainables.parts.part import Part
from trainables.support.seeding import seeded

TERMS = ["maxent", "cpc", "mdca"]
LINEAR = {"widths": []}
SCENARIOS = {
    "peacock without rankmixup": {"components": PEACOCK[:-1], "options": {"attention": {"lr": 0.01}}},
    "peacock": {"components": PEACOCK},
    "batch-level terms": {"components": ["mdca", "dca", "mmce"], "weighter": "cov"},
    "micro-batches": {"components": PEACOCK, "batch_size": 16, "micro_batch": 8},
    "an unused weight": {"components": PEACOCK, "spare": True, "batch_size": 16, "micro_batch": 8},
    "an unused weight with gradnorm": {"components": TERMS, "weighter": "gradnorm", "spare": True},
    "equal": {"components": TERMS, "weighter": "equal"},
    "dwa": {"components": TERMS, "weighter": "dwa"},
    "gradnorm": {"components": TERMS, "weighter": "gradnorm"},
    "mgda": {"components": [*TERMS, "rankmixup"], "weighter": "mgda"},
    "linear gradnorm": {"components": TERMS, "weighter": "gradnorm", "model": LINEAR, "size": 24, "epochs": 1},
    "linear mgda": {"components": TERMS, "weighter": "mgda", "model": LINEAR, "size": 24, "epochs": 1},
}
WORKER_DEPENDENT = {
    "full mixup": {"components": PEACOCK, "options": {"rankmixup": {"mode": "full", "ranking": "mndcg"}}},
    "an unused weight with mixup": {"components": PEACOCK, "options": {"rankmixup": {"mode": "full"}}, "spare": True},
    "batch norm": {"components": PEACOCK, "model": {"widths": [4]}, "options": {"rankmixup": {"mode": "full"}}},
}


def trainer(components, weighter="attention", options=None, model=None, size=45, seed=0, spare=False, **training):
    random = torch.Generator().manual_seed(0)
    sizes = {"train": size, "calib": 30, "val": 21}
    splits = {
        name: Split(torch.randint(256, (n, 4, 4, 1), generator=random).byte(), torch.arange(n) % 5)
        for name, n in sizes.items()
    }
    info = DataInfo(
        fingerprint="",
        classes=tuple("abcde"),
        class_counts=(1,) * 5,
        shape=(4, 4, 1),
        mean=(0.5,),
        std=(0.3,),
        sizes=sizes,
    )
    learner = NetworkLearner(
        model=Part.of(Network.named("small-cnn"), model or {"widths": [4], "batch_norm": False}),
        training=Training(
            **{"epochs": 4, "batch_size": 8, "flip": True, "mirror": False, "crop_padding": 1, **training}
        ),
        recipe=compose(components, weighter, options or {}),
    )
    network = None
    if spare:  # as DINOv2's mask token is
        with seeded(seed):
            network = build_network(learner.model, info)
        network.spare = torch.nn.Parameter(torch.zeros(3))
    return Trainer(learner, Data(info, splits), seed, torch.device("cpu"), network=network)


def finish(trainer):
    while not trainer.finished:
        trainer.run_epoch().pop("seconds")
    return {"model": trainer.model.state_dict(), "history": trainer.history, "val": trainer.predict("val").logits}


if __name__ == "__main__":
    folder = sys.argv[1]
    rank = int(sys.argv[2])
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    results = {name: finish(trainer(**scenario)) for name, scenario in (SCENARIOS | WORKER_DEPENDENT).items()}
    torch.save(results, f"{folder}/{rank}.pt")
    torch.distributed.barrier()
    os._exit(0)  # gloo's threads can abort a process while its interpreter shuts down
