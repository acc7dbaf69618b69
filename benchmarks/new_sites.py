"""What adapting buys at a new site, and that it does no harm where there is nothing to buy.

python -m benchmarks.new_sites OUT [--pacs FOLDER] [--amazon CSV] [--nusax CSV CSV] [--bank CSV] [--cifar FOLDER]

Each site trains a bundle with cross-entropy and the default rivals, without generated corruptions. It is kept in OUT,
and taken to the other sites and to its own held-out rows, with 50 labels and up to 500 unlabelled inputs. Up to 1,000
other rows score it.

For changed frequencies, the classes are put in a random order and kept with probabilities that fall from 1 to 0.1.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch

import peacock
from benchmarks.timing import show
from orchestrator import environment
from orchestrator.run.flow import start
from orchestrator.run.prepare import prepare
from search_spaces.documents import assignments
from search_spaces.request import Request
from trainables import evaluate
from trainables.calibrators.adjustment import Adjustment
from trainables.shipping.adaptation.known_site import FEWEST_ROWS, SCORED, UNLABELLED, KnownSite, Rehearsal
from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.contents import BATCH_SIZE
from trainables.shipping.format import read_bundle
from trainables.support.seeding import generator

TRAINING_ROWS = 1000
"""Of a PACS or Amazon domain."""
BANK_HOME = ("2008-05", "2008-06", "2008-07")
_LEARNERS = {"path": "linear, kernel", "text": "linear, kernel, words", "": "boosting, forest, embedded"}
"""The default rivals, by the column that holds the inputs."""
_METRICS = ["accuracy", "nll", "ece"]

Sites = dict[str, tuple[Any, pd.Series]]
"""The inputs and labels of each, by name. The source's own are called home."""


class Source(NamedTuple):
    name: str
    training: pd.DataFrame
    sites: Sites
    settings: tuple[str, ...] = ()


def request(out: Path, *settings: str) -> Request:
    study = ["methods=[ce]", "finalists=0", "run.executor=process", *settings]
    gathered = Request.gather("baselines", None, assignments(study), str(out), False)
    return gathered.model_copy(update={"is_temporary": True})


def swept(out: Path, *settings: str) -> Path:
    if not (out / "best").exists():
        start(request(out, *settings))
    return out / "best"


def trained_on(table: pd.DataFrame, out: Path, *settings: str) -> Path:
    table.to_csv(file := out.with_suffix(".csv"), index=False)
    kind = next((name for name in _LEARNERS if name in table), "")
    plain = [f"learners=[network, {_LEARNERS[kind]}]", "data.test_size=100", "data.generated_shift=false"]
    return swept(out, f"data.path={file}", *plain, *settings)


def among(domains: dict[str, pd.DataFrame], column: str) -> Iterator[Source]:
    """The first rows of each domain train its model."""
    for source, own in domains.items():
        others = {name: table for name, table in domains.items() if name != source}
        tables = {"home": own[TRAINING_ROWS:], **others}
        sites = {name: (table[column].tolist(), table["label"]) for name, table in tables.items()}
        yield Source(source, own[:TRAINING_ROWS][[column, "label"]], sites)


def pacs(folder: Path) -> Iterator[Source]:
    domains = {}
    for name in ("photo", "art_painting", "cartoon", "sketch"):
        paths = sorted((folder / name).resolve().glob("*/*"))
        table = pd.DataFrame({"path": map(str, paths), "label": [path.parent.name for path in paths]})
        domains[name] = table.sample(frac=1, random_state=0)[:2000]
    return among(domains, "path")


def amazon(file: Path) -> Iterator[Source]:
    domains = {}
    for name, own in pd.read_csv(file).groupby("domain"):
        is_test = own["split"] == "test"
        domains[str(name)] = pd.concat([own[~is_test].sample(TRAINING_ROWS, random_state=0), own[is_test]])
    return among(domains, "text")


def nusax(files: list[Path]) -> Iterator[Source]:
    """The languages hold translations of the same reviews, so only their test rows are another site."""
    tables = {file.name.partition(".")[0]: pd.read_csv(file) for file in files}
    tests = {name: table[table["split"] == "test"] for name, table in tables.items()}
    for source, own in tables.items():
        sites = {"home" if name == source else name: (t["text"].tolist(), t["label"]) for name, t in tests.items()}
        training = own[own["split"] != "test"][["text", "label"]]
        yield Source(source, training, sites, ("preset=pretrained-multilingual",))


def bank(file: Path) -> Iterator[Source]:
    """The calls are in time order from May 2008. A call's duration is known only afterwards."""
    table = pd.read_csv(file).rename(columns={"deposit": "label"})
    month = pd.to_datetime(table["month"], format="%b").dt.month
    when = (2008 + (month.diff() < 0).cumsum()).astype(str) + "-" + month.map("{:02}".format)
    table = table.drop(columns=["duration", "day", "month"])
    home = table[when.isin(BANK_HOME)].sample(frac=1, random_state=0)
    months = {"home": home[-2000:]} | dict(list(table[when > BANK_HOME[-1]].groupby(when)))
    tables = {
        name: own.sample(frac=1, random_state=0)[:3000] for name, own in months.items() if len(own) >= FEWEST_ROWS
    }
    sites = {str(name): (own.drop(columns="label"), own["label"]) for name, own in tables.items()}
    yield Source("bank", home[:8000], sites)


def rehearsals(site: KnownSite, name: str, is_changed: bool, draws: int) -> Iterator[Rehearsal]:
    """Draws that leave too few rows are passed over."""
    labels = site.predictions.labels
    classes = site.predictions.logits.shape[1]

    def draw(number: int) -> Rehearsal | None:
        random = generator(name, int(is_changed), number)
        chances = torch.logspace(0, -1 if is_changed else 0, classes)[torch.randperm(classes, generator=random)]
        return site.subset(torch.rand(len(labels), generator=random) < chances[labels]).rehearse(random)

    return islice(filter(None, map(draw, islice(count(), 10 * draws))), draws)


def scored(source: Source, out: Path, settings: list[str], draws: int) -> Iterator[dict[str, Any]]:
    """The new temperature has all 50 labels, and adapting has the 35 that do not certify."""
    bundle = read_bundle(trained_on(source.training, out / source.name, *source.settings, *settings))
    for name, (inputs, labels) in source.sites.items():
        known = torch.tensor([bundle.manifest.classes.index(str(label)) for label in labels])
        site = KnownSite.of(bundle, Encoded.by(bundle, bundle.batches(inputs, BATCH_SIZE)), known, None)
        for is_changed in (False, True):
            for own in rehearsals(site, f"{source.name} {name}", is_changed, draws):
                temperature = Adjustment.towards(own.labelled.logits, own.labelled.labels)
                logits = {"as it is": own.before.logits, "temperature": temperature(own.before.logits)}
                for model, values in (logits | {"adapted": own.after.logits}).items():
                    scores = evaluate(values, own.before.labels, only=_METRICS)
                    keys = {
                        "source": source.name,
                        "site": name,
                        "changed": is_changed,
                        "model": model,
                        "chosen": own.chosen,
                    }
                    yield keys | {metric: scores[metric] for metric in _METRICS}


def summarise(title: str, results: pd.DataFrame) -> None:
    parts = results.groupby([results["site"] == "home", "changed"])
    for (is_home, is_changed), own in parts:
        pairs = own.pivot_table(_METRICS, ["source", "site"], "model")
        ratios = pairs["nll", "adapted"] / pairs["nll", "as it is"]
        means = pairs.mean()
        print(f"{title}{', at home' * is_home}{', changed frequencies' * is_changed}: {len(pairs)} pairs")
        for model in ("as it is", "temperature", "adapted"):
            accuracy, nll, ece = (means[metric, model] for metric in _METRICS)
            print(f"  {model}: accuracy {accuracy:.1%}, NLL {nll:.3f}, ECE {ece:.1%}")
        print("  chosen:", own[own["model"] == "adapted"]["chosen"].value_counts().to_dict())
        show(
            f"NLL over the model's as it is, at worst ({' to '.join(ratios.idxmax())})", ratios.max(), "times", 0, 1.03
        )
        if title == "PACS" and not is_home:
            gains = pairs["accuracy", "adapted"] - pairs["accuracy", "as it is"]
            show("NLL over the model's as it is", means["nll", "adapted"] / means["nll", "as it is"], "times", 0, 0.65)
            show("NLL over the temperature's", means["nll", "adapted"] / means["nll", "temperature"], "times", 0, 0.85)
            show(f"Gain in accuracy (at worst {100 * gains.min():.1f})", 100 * gains.mean(), "points", 8)
            show(f"ECE (at worst {100 * pairs['ece', 'adapted'].max():.1f})", 100 * means["ece", "adapted"], "%", 0, 8)


def corruptions(folder: Path, out: Path, draws: int) -> None:
    """Without labels, and with the frequencies stated as the same."""
    settings = "preset=cifar10-small", f"data.path={folder}"
    best = swept(out / "cifar", *settings)
    splits = prepare(request(out / "cifar", *settings))[1].inputs.splits
    as_it_is = peacock.load_bundle(best)
    results = []
    for name, split in ((name, split) for name, split in splits.items() if name.startswith("shift/")):
        for draw in range(draws):
            order = torch.randperm(len(split), generator=generator(name, draw))
            unlabelled, rest = order[:UNLABELLED], order[UNLABELLED:][: 2 * SCORED]
            adapted = peacock.calibrate(best, unlabelled=split.read(unlabelled), priors="same").bundle
            for model, bundle in {"as it is": as_it_is, "adapted": adapted}.items():
                with torch.no_grad():
                    scores = evaluate(bundle.module(split.read(rest)).log(), split.labels[rest], only=_METRICS)
                results.append({"site": name, "model": model} | {metric: scores[metric] for metric in _METRICS})
    table = pd.DataFrame(results).pivot_table(_METRICS, "site", "model")
    means = table.mean()
    print(f"CIFAR-10, without labels\n{table.round(3)}\n{means.round(3).to_dict()}")
    show("Gain in accuracy", 100 * (means["accuracy", "adapted"] - means["accuracy", "as it is"]), "points", 8)
    show("NLL over the model's as it is", means["nll", "adapted"] / means["nll", "as it is"], "times", 0, 0.82)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.new_sites", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--pacs", type=Path, help="with a folder for each domain")
    parser.add_argument("--amazon", type=Path, help="with text, label, split and domain")
    parser.add_argument("--nusax", type=Path, nargs=2, help="two languages, with text, label and split")
    parser.add_argument("--bank", type=Path, help="bank marketing, with deposit as its label")
    parser.add_argument("--cifar", type=Path, help="CIFAR-10 as image folders")
    parser.add_argument("--draws", type=int, default=5, help="of the labels (default: 5)")
    parser.add_argument("--set", action="append", default=[], help="a setting for every sweep but CIFAR-10's")
    args = parser.parse_args()
    (out := args.out.resolve()).mkdir(exist_ok=True)
    for title, sources in {"PACS": pacs, "Amazon": amazon, "NusaX": nusax, "Bank": bank}.items():
        if given := getattr(args, title.lower()):
            results = pd.DataFrame([row for own in sources(given) for row in scored(own, out, args.set, args.draws)])
            results.to_csv(out / f"{title.lower()}-results.csv", index=False)
            summarise(title, results)
    if args.cifar:
        corruptions(args.cifar, out, args.draws)


if __name__ == "__main__":
    environment.own_process()
    warnings.simplefilter("ignore")
    main()
