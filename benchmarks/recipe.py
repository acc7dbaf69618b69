"""What a user would otherwise write: a Tune trial for each subset, each a TorchTrainer, with Ray's MLflow callback.

It has Peacock's network, losses and calibrators, every core, and the same quiet Ray with its quick health checks.
It prints the seconds that Tune took for a sample of the subsets.
"""

import json
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from typing import Any

from benchmarks.timing import timed
from orchestrator import environment
from trainables.criterion.recipe import COMPONENTS

SUBSETS = [subset for size in range(1, len(COMPONENTS) + 1) for subset in combinations(COMPONENTS, size)]


def train(config: dict[str, Any]) -> None:
    """Imports here, so that Ray's helper processes do not pay for them."""
    import ray.train
    import torch

    from benchmarks.usual_loading import loader
    from search_spaces.settings import Settings
    from trainables import Network, PeacockLoss, evaluate
    from trainables.calibrators.base import Predictions
    from trainables.contest.calibrating import score
    from trainables.data.cache import load_data

    torch.set_num_threads(1)
    settings = Settings.checked(config["settings"])
    subset = config["subset"]
    data = load_data(settings.data_part)
    training = settings.training
    part = settings.model_part
    loaders = {name: loader(split, data.info, training, name == "train") for name, split in data.splits.items()}
    model = Network.named(part.name)(**part.options).build(data.info).to(memory_format=torch.channels_last)
    criterion = PeacockLoss(data.info.class_counts, [name for name in subset if name != "adats"])
    optimizer = torch.optim.SGD(model.parameters(), training.lr, training.momentum, weight_decay=training.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, training.epochs)

    @torch.no_grad()
    def predict(name: str) -> Predictions:
        body = model.eval()[:-1]
        features = torch.cat([body(inputs) for inputs, _ in loaders[name]])
        return Predictions(model[-1](features), data.splits[name].labels, features)

    for _ in range(training.epochs):
        model.train()
        for inputs, labels in loaders["train"]:
            optimizer.zero_grad()
            criterion(model, inputs, labels).backward()
            optimizer.step()
        schedule.step()
        calib = predict("calib") if "adafocal" in subset else None
        val = predict("val")
        logs = criterion.end_epoch(calib.logits, calib.labels) if calib else criterion.end_epoch()
        with tempfile.TemporaryDirectory() as folder:
            torch.save([model.state_dict(), optimizer.state_dict(), criterion.state_dict()], f"{folder}/state.pt")
            ray.train.report(logs | evaluate(val.logits, val.labels), ray.train.Checkpoint.from_directory(folder))
    calibrators = [p for p in settings.calibrator_parts("sweep") if (p.name == "adats") == ("adats" in subset)]
    splits = [name for name in loaders if name != "train"]
    _, fitted = score(lambda name: [predict(name)], splits, calibrators, data.info.classes, 0, torch.device("cpu"))
    ray.train.report({f"test/{name}": value for name, value in fitted[-1].scores["test"].items()})


def main() -> None:
    values = json.loads(sys.argv[1])
    count = int(sys.argv[2])
    environment.configure_ray()
    import ray.train.torch
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    from orchestrator.executors.on_ray.executor import OnRay
    from orchestrator.executors.on_ray.runners import COORDINATOR
    from orchestrator.executors.on_ray.train_internals import LoopbackConfig, Reports
    from orchestrator.tracking.mlflow_store import MlflowStore
    from search_spaces.schema import Run

    with tempfile.TemporaryDirectory() as scratch, OnRay(Run(device="cpu"), Path(scratch, "log"), print) as executor:
        executor.connect()

        def trial(config: dict[str, Any]) -> None:
            name = tune.get_context().get_trial_id()
            reports = Reports()
            ray.train.torch.TorchTrainer(
                train,
                train_loop_config={**config, "settings": values},
                torch_config=LoopbackConfig(backend="gloo"),
                scaling_config=ray.train.ScalingConfig(num_workers=1),
                run_config=ray.train.RunConfig(name, scratch, callbacks=[reports]),
            ).fit()
            reports.drain()

        sample = [SUBSETS[(2 * index + 1) * len(SUBSETS) // (2 * count)] for index in range(count)]
        (store := MlflowStore(Path(scratch), scratch)).open("recipe")
        tuner = tune.Tuner(
            tune.with_resources(trial, COORDINATOR),
            param_space={"subset": tune.grid_search(sample)},
            tune_config=tune.TuneConfig(max_concurrent_trials=executor.allocation().concurrency),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[MLflowLoggerCallback(store.uri, experiment_name="peacock-recipe")],
            ),
        )
        seconds = timed(tuner.fit)
        if errors := tuner.get_results().errors:
            raise errors[0]
    print(f"\nseconds={seconds}")


if __name__ == "__main__":
    main()
