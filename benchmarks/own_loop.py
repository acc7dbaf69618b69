"""A sweep's cross-entropy beside the same hand-written loop: python -m benchmarks.own_loop FOLDER

FOLDER holds train/ and test/, each with a folder of images for each class. Both use the same ImageFolders with random
crops, network, optimiser and scheduler, and draw their own random numbers.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch
from torch import nn, optim
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder

import peacock

BATCH_SIZE = 64
SIDE = 16


def network(classes: int) -> nn.Module:
    def block(before: int, after: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(3, 8), *block(8, 16), nn.Flatten(), nn.Linear(16 * (SIDE // 4) ** 2, classes))


def optimizer(parameters: Any) -> optim.Optimizer:
    return optim.RMSprop(parameters, weight_decay=1e-4, momentum=0.9)


def scheduler(driven: optim.Optimizer, steps: int) -> optim.lr_scheduler.LRScheduler:
    return optim.lr_scheduler.OneCycleLR(driven, 1e-3, total_steps=steps)


def by_hand(data: dict[str, Dataset[Any]], classes: int, epochs: int, seed: int) -> tuple[float, float]:
    """The test accuracy and NLL."""
    torch.manual_seed(seed)
    model, batches = network(classes), DataLoader(data["train"], BATCH_SIZE, shuffle=True)
    schedule = scheduler(stepper := optimizer(model.parameters()), epochs * len(batches))
    for _ in range(epochs):
        for images, labels in batches:
            stepper.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            stepper.step()
            schedule.step()
    with torch.no_grad():
        outputs = [(model.eval()(images), labels) for images, labels in DataLoader(data["test"], 500)]
    logits, labels = map(torch.cat, zip(*outputs, strict=True))
    return float((logits.argmax(1) == labels).float().mean()), float(nn.functional.cross_entropy(logits, labels))


def in_a_sweep(data: dict[str, Dataset[Any]], epochs: int, seeds: int) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as out:
        result = peacock.sweep(
            "baselines",
            data=data,
            model=lambda info: network(len(info.classes)),
            optimizer=optimizer,
            scheduler=scheduler,
            methods="ce",
            epochs=epochs,
            seeds=seeds,
            finalists=0,
            out=out,
            set={"training.batch_size": BATCH_SIZE, "run.executor": "process", "data.generated_shift": False},
        )
        rows = result.table.query("split == 'test' and calibrator == 'none'")
    return list(zip(rows["accuracy"], rows["nll"], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.own_loop", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", type=int, default=8000, help="the most training images (default: 8000)")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    resize = transforms.Resize((SIDE, SIDE))
    floats = [transforms.ToTensor(), transforms.Normalize([0.49, 0.48, 0.45], [0.25, 0.24, 0.26])]
    augmented = ImageFolder(
        args.folder / "train", transforms.Compose([resize, transforms.RandomCrop(SIDE, 2), *floats])
    )
    plain, test = (ImageFolder(args.folder / name, transforms.Compose([resize, *floats])) for name in ("train", "test"))
    order = torch.randperm(len(plain), generator=torch.Generator().manual_seed(0)).tolist()
    held_out = len(order) // 50
    train = Subset(augmented, order[held_out:][: args.train])
    data: dict[str, Dataset[Any]] = {"train": train, "val": Subset(plain, order[:held_out]), "test": test}
    runs = {
        "peacock.sweep": lambda: in_a_sweep(data, args.epochs, args.seeds),
        "by hand": lambda: [by_hand(data, len(test.classes), args.epochs, seed) for seed in range(args.seeds)],
    }
    for name, run in runs.items():
        started = time.perf_counter()
        accuracies, nlls = zip(*run(), strict=True)
        print(
            f"{name:14} accuracy {100 * fmean(accuracies):.2f} ± {100 * stdev(accuracies):.2f}, "
            f"NLL {fmean(nlls):.3f} ± {stdev(nlls):.3f}, {time.perf_counter() - started:.0f} s"
        )


if __name__ == "__main__":
    main()
