"""A loss term that lets a test watch a training, hold it at an epoch, or break it."""

import os
import signal
import time
from pathlib import Path

import torch

from trainables import Calibrator, Term, register
from trainables.support import distributed


@register
class Gate(Term):
    name = "gate"

    class Options(Term.Options):
        folder: str = ""

    def __init__(self, prior, **options):
        super().__init__(prior, **options)
        self.epoch = torch.nn.Buffer(torch.zeros(()))

    def forward(self, batch):
        return batch.logits.square().mean() / 100

    def end_epoch(self, logits, labels):
        """Logs the epoch. The nth epoch logged waits while the file `hold-n` exists, and dies if `kill-n` does."""
        self.epoch += 1
        folder = Path(self.options.folder)
        if distributed.rank() == 0:
            with (folder / "epochs").open("a") as log:
                print(os.getpid(), int(self.epoch), file=log)
            count = len((folder / "epochs").read_text().splitlines())
            if (folder / f"kill-{count}").exists():
                os.kill(os.getpid(), signal.SIGKILL)
            while (folder / f"hold-{count}").exists():
                time.sleep(0.05)
        return {}


@register
class Sabotage(Term):
    """Cancels the base loss, slowly."""

    name = "sabotage"

    def forward(self, batch):
        return batch.of_label(batch.log_probs).mean()

    def end_epoch(self, logits, labels):
        time.sleep(0.5)
        return {}


@register
class NotANumber(Term):
    name = "nan"

    def forward(self, batch):
        return batch.logits.sum() * torch.nan


@register
class Greedy(Term):
    name = "greedy"

    def forward(self, batch):
        return torch.empty(1 << 50).sum()


@register
class Buggy(Term):
    name = "buggy"

    def forward(self, batch):
        return {}["oops"]


@register
class Broken(Calibrator):
    name = "broken"

    def fit(self, logits, labels, features=None):
        if len(labels) > 200:  # it passes the rehearsal, which has fewer rows
            raise ValueError("cannot fit")

    def forward(self, logits, features=None):
        return logits


@register
class Sticky(Term):
    """The first process to run it is broken for good, as one is after a fault on its GPU."""

    name = "sticky"

    class Options(Term.Options):
        folder: str = ""

    def forward(self, batch):
        victim = Path(self.options.folder, "victim")
        if not victim.exists():
            victim.write_text(str(os.getpid()))
        if victim.read_text() == str(os.getpid()):
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
        return batch.logits.square().mean() / 100
