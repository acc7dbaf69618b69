"""Settles the rule for what to ship: python -m benchmarks.selection FOLDER DATA ...

DATA is a table, or images and their side as PATH:SIDE. Made-up letters join them. Each is trained on once, and FOLDER
keeps the logits. Contests are then drawn from its held-out rows, and each winner is scored on the rows that are left.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.candidates import CLEAN, Pool, of_images, of_table, write_letters
from trainables.calibrators.base import Predictions
from trainables.calibrators.temperature import solve_temperature
from trainables.contest import choosing
from trainables.contest.combining import averaged, blend_weights, blended
from trainables.contest.entrants import Entrant, HeldOut
from trainables.contest.objective import BASELINE, Objective, usual_margins
from trainables.data.corruptions import TEST_KINDS, VALIDATION_KINDS
from trainables.support.seeding import generator

HEAD_STARTS = (0, 0.5, 1, 2)
ROWS = (130, 270)
DRAWS = 15
"""Of each number of rows, which ``calib`` and ``val`` both have."""
EXTRAS = ("augmix", "trivialaugment")
CALIBRATORS = {"temperature": ("calib",), "shift-temperature": ("calib", "calib_shift")}
REPORTED = [kind.__name__ for kind in TEST_KINDS]
CHOOSING = {name: [kind.__name__ for kind in kinds] for name, kinds in VALIDATION_KINDS.items()}

Model = Mapping[str, Tensor]
"""Logits by split."""


def pool_of(folder: Path, data: str) -> tuple[str, Pool]:
    path, _, side = data.partition(":")
    name = Path(path).name.partition(".")[0]
    if not (file := folder / f"{name}.pt").exists():
        kinds = dict.fromkeys(sum(VALIDATION_KINDS.values(), TEST_KINDS))
        torch.save(vars(of_images(Path(path), int(side), kinds) if side else of_table(Path(path))), file)
    return name, Pool(**torch.load(file))


def agreement(pool: Pool) -> dict[str, float]:
    """Over the networks, the correlation of the NLL under each set of kinds with that under the reported ones."""
    rows = []
    for by_kind in pool.logits.values():
        for seed, clean in enumerate(by_kind[CLEAN]):
            scale = solve_temperature(clean, pool.labels)
            rows.append({kind: float(cross_entropy(own[seed] / scale, pool.labels)) for kind, own in by_kind.items()})
    nll = pd.DataFrame(rows)
    return {name: nll[kinds].mean(axis=1).corr(nll[REPORTED].mean(axis=1)) for name, kinds in CHOOSING.items()}


class Contest:
    """One division of a pool into ``calib``, ``val`` and the rest."""

    def __init__(self, pool: Pool, rows: int, draw: int) -> None:
        order = torch.randperm(len(pool.labels), generator=generator(rows, draw))
        self._rows = dict(zip(("calib", "val", "test"), order.tensor_split([rows, 2 * rows]), strict=True))
        self._labels = {split: pool.labels[own] for split, own in self._rows.items()}
        self._is_shifted = REPORTED[0] in pool.logits[BASELINE]
        accuracy, nll = usual_margins(rows)
        where = {"split": "val_shift", "share": 0.5} if self._is_shifted else {"split": "val"}
        self._objective = Objective(metrics=("nll",), accuracy_margin=accuracy, clean_margin=nll, **where)
        methods = {name: list(self._seeds(by_kind)) for name, by_kind in pool.logits.items()}
        self._unseen: dict[tuple[str, str], Tensor] = {}
        self._entrants = [entrant for name, seeds in methods.items() for entrant in self._calibrated(name, seeds)]
        for name, (model, members) in self._ensembles(methods).items():
            is_favourite = name in ("blend", f"{BASELINE}+ensemble")
            self._entrants += (
                replace(e, size=members, is_favourite=is_favourite) for e in self._calibrated(name, [model])
            )

    def results(self) -> Iterator[dict[str, float]]:
        """The winner's NLL over the baseline's. As in a sweep's final stage, at most one augmentation takes part."""
        baseline = self._entrants[0]
        sources = dict.fromkeys(self._objective.weights, self._rows["val"])
        for extra in ("", *EXTRAS) if self._is_shifted else ("",):
            absent = tuple(name for name in EXTRAS if name != extra)
            entrants = [self._judged(own, baseline) for own in self._entrants if not own.method.startswith(absent)]
            for start in HEAD_STARTS:
                with mock.patch.object(choosing, "HEAD_START", start):
                    winner, _ = choosing.choose(entrants, sources, self._objective)
                ratios = self._unseen[winner.name] / self._unseen[baseline.name]
                yield {"start": start, "log": float(ratios.log().mean()), "harm": float(ratios.max() > 1.02)}

    def _judged(self, entrant: Entrant, baseline: Entrant) -> Entrant:
        harm = self._objective.objection(entrant.scores, baseline.scores)
        veto = self._objective.veto(entrant.scores, [seed.scores for seed in entrant.seeds], baseline.scores)
        return replace(entrant, is_eligible=not (harm or veto))

    def _seeds(self, by_kind: Mapping[str, Tensor]) -> Iterator[Model]:
        splits = {split: by_kind[CLEAN][:, rows] for split, rows in self._rows.items()}
        if self._is_shifted:
            related = torch.stack([by_kind[kind] for kind in CHOOSING["related"]], 1)
            for split in ("calib", "val"):
                rows = self._rows[split]
                splits[f"{split}_shift"] = related[:, torch.arange(len(rows)) % related.shape[1], rows]
            splits["test_shift"] = torch.cat([by_kind[kind][:, self._rows["test"]] for kind in REPORTED], 1)
        return (dict(zip(splits, own, strict=True)) for own in zip(*splits.values(), strict=True))

    def _ensembles(self, methods: Mapping[str, list[Model]]) -> dict[str, tuple[Model, int]]:
        """Each with the number of its members."""
        if self._is_shifted:
            return {
                f"{name}+ensemble": ({split: averaged([own[split] for own in seeds]) for split in seeds[0]}, len(seeds))
                for name, seeds in methods.items()
            }
        logits = {split: [model[split] for (model,) in methods.values()] for split in self._rows}
        fit = partial(blend_weights, logits, self._labels, most=len(methods))
        held_out, shipped = fit({"calib": 1}), fit({"calib": 1, "val": 1})
        model = {split: blended(own, shipped if split == "test" else held_out) for split, own in logits.items()}
        return {"blend": (model, sum(map(bool, shipped)))}

    def _calibrated(self, method: str, seeds: list[Model]) -> Iterator[Entrant]:
        for complexity, (name, fitted_on) in enumerate(CALIBRATORS.items()):
            if not seeds[0].keys() >= set(fitted_on):
                continue
            held_out, unseen = [], []
            for seed, model in enumerate(seeds):
                evidence = Predictions.join(self._predictions(split, model[split]) for split in fitted_on)
                scale = solve_temperature(evidence.logits, evidence.labels)
                splits = {split: self._predictions(split, logits / scale) for split, logits in model.items()}
                choosing_on = {split: splits[split] for split in self._objective.weights}
                held_out.append(HeldOut.of((method, seed), choosing_on, ["accuracy", "nll"]))
                unseen.append([cross_entropy(own.logits, own.labels) for s, own in splits.items() if "test" in s])
            self._unseen[method, name] = torch.tensor(unseen).mean(0)
            yield Entrant(method, name, tuple(held_out), complexity=complexity)

    def _predictions(self, split: str, logits: Tensor) -> Predictions:
        labels = self._labels[split.removesuffix("_shift")]
        return Predictions(logits, labels.repeat(len(logits) // len(labels)), None)


def main(folder: Path, data: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pools = dict(pool_of(folder, own) for own in [f"{write_letters(folder / 'letters.npz')}:8", *data])
    print("Correlation with the reported corruptions")
    print(pd.DataFrame({name: agreement(own) for name, own in pools.items() if len(own.logits[BASELINE]) > 1}).round(2))
    results = pd.DataFrame(
        {"data": name, **result}
        for name, pool in pools.items()
        for rows in ROWS
        for draw in range(DRAWS)
        for result in Contest(pool, rows, draw).results()
    )
    logs = results.pivot_table("log", "data", "start", sort=False)
    chosen = {name: logs.drop(name).mean().idxmin() for name in pools}
    logs["as the others choose"] = [logs.loc[name, start] for name, start in chosen.items()]
    logs.loc["geometric mean"] = logs.mean()
    print("\nThe winner's NLL over the baseline's, by head start")
    print(logs.apply("exp").round(3).assign(**{"their choice": pd.Series(chosen)}).to_string())
    print("\n% of the contests in which it is over 2% worse, on clean or on shifted rows")
    print((100 * results.groupby("start")["harm"].mean()).round(1).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
