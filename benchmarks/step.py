"""Peacock's training step as a multiple of cross-entropy's, on one thread."""

from benchmarks import synthetic
from benchmarks.timing import compare, in_turns
from trainables import Weighter
from trainables.support.hardware import worker_device


def main() -> None:
    device = worker_device(cpus=1, gpus=0)
    train = synthetic.images(16 * 128, device)
    for network, batch_size, weighters, rounds, target in (
        ("small CNN", 128, list(Weighter.registered()), 200, 1.10),
        ("ResNet-18", 8, ["attention"], 100, 1.02),  # small batches give many rounds, and are the harder case
    ):
        trainers = {w: synthetic.trainer(network, w, train, device, batch_size=batch_size) for w in [None, *weighters]}
        steps = {weighter or "ce": synthetic.stepper(trainer) for weighter, trainer in trainers.items()}
        seconds = in_turns(steps, rounds, warm_up=1 + rounds // 20)
        for name in weighters:
            label = f"{network}, {name} / cross-entropy"
            compare(label, seconds[name], seconds["ce"], at_most=target * (name == "attention"))


if __name__ == "__main__":
    main()
