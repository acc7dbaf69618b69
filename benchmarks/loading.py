"""An epoch of shuffled, cropped, flipped and normalised batches, beside torchvision's, on one thread."""

from collections import deque

from benchmarks import synthetic
from benchmarks.timing import compare, in_turns
from benchmarks.usual_loading import loader
from trainables.learners.network import Training
from trainables.learners.training.batches import training_steps
from trainables.networks.classifier import Normaliser
from trainables.support.hardware import worker_device


def main() -> None:
    device = worker_device(cpus=1, gpus=0)
    training = Training(flip=True, crop_padding=4)
    train = synthetic.images(10_000, device)
    normalise = Normaliser(synthetic.INFO)
    usual = loader(train, synthetic.INFO, training, is_train=True)
    epochs = {
        "usual": lambda: deque(usual, 0),
        "ours": lambda: deque((normalise(step.inputs) for step in training_steps(train, training, 0, 0, device)), 0),
    }
    seconds = in_turns(epochs, 7)
    compare("10,000 images, torchvision / Peacock", seconds["usual"], seconds["ours"], at_least=20)


if __name__ == "__main__":
    main()
