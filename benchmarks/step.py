"""Peacock's training step as a multiple of cross-entropy's, on one thread and in batches of 128."""

from benchmarks import synthetic
from benchmarks.timing import compare, in_turns
from trainables import Weighter
from trainables.training.hardware import worker_device


def main() -> None:
    device = worker_device(cpus=1, gpus=0)
    train = synthetic.images(16 * 128, device)
    for network, weighters, rounds, target in (
        ("small CNN", list(Weighter.registered()), 200, 1.10),
        ("ResNet-18", ["attention"], 9, 1.02),
    ):
        steps = {w or "ce": synthetic.stepper(synthetic.trainer(network, w, train, device)) for w in [None, *weighters]}
        seconds = in_turns(steps, rounds, warm_up=1 + rounds // 20)
        for name in weighters:
            label = f"{network}, {name} / cross-entropy"
            compare(label, seconds[name], seconds["ce"], at_most=target * (name == "attention"))


if __name__ == "__main__":
    main()
