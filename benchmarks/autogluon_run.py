"""AutoGluon on one table: PYTHON benchmarks/autogluon_run.py TABLE RESULT.json

``benchmarks/tables.py`` runs this in AutoGluon's own environment, so it imports nothing of Peacock.
"""

import json
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

SECONDS = 150


def main(table: Path, result: Path) -> None:
    # Its time limit reads this clock. On the processor's clock, a busy machine gives it as much work as an idle one.
    started = time.time()
    time.time = lambda: started + time.process_time()

    import pandas as pd
    from autogluon.tabular import TabularPredictor
    from sklearn.metrics import log_loss

    rows = pd.read_csv(table)
    train, test = (rows[rows["split"] == name].drop(columns="split") for name in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("label", eval_metric="log_loss", path=folder, verbosity=1).fit(
            train,
            time_limit=SECONDS,
            num_cpus=1,
            num_bag_folds=5,
            num_stack_levels=0,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        probabilities = predictor.predict_proba(test).sort_index(axis=1)
        models = predictor.model_names()
    nll = log_loss(test["label"], probabilities, labels=probabilities.columns)
    result.write_text(json.dumps({"nll": nll, "models": models, "version": version("autogluon.tabular")}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
