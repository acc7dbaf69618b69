"""How the answer came about: the selection score, the learned weights, and the search."""

from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator
from scipy.stats import spearmanr

from orchestrator.analysis.importance import importances
from orchestrator.report.drawing import BLUE, GREEN, GREY, ORANGE, Section, metric_name, short, unit
from orchestrator.report.findings import Findings
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.selection import lower_front
from trainables.scores import FLOOR

_IMPORTANCES = 15


def selection(found: Findings) -> Section | None:
    ranking, objective, split = found.verdict.rankings["sweep"], found.objective, found.reported[-1]
    candidates, metric = ranking.candidates, objective.metrics[0]
    scores = [unit(metric)[0] * objective.values(c.scores)[0] for c in candidates]
    clean, reported = ([100 * c.scores[name]["ece"] for c in candidates] for name in ("test", split))
    if min(len(set(scores)), len(set(reported))) < 3:
        return None
    correlation = spearmanr(scores, reported).statistic
    section = Section("Did the selection score predict the result?")
    section.paragraphs = [
        f"Over the sweep stage's {len(candidates)} candidates, the rank correlation of {metric_name(metric)} on "
        f"{objective.split} with ECE on {split} is {correlation:.2f}."
        + " Hollow points were too inaccurate to win."
        * objective.guards_accuracy
    ]
    names, winner = [candidate.name for candidate in candidates], found.verdict.winner
    marked = {"winner": (winner, BLUE), "cross-entropy with temperature": (ranking.baseline, ORANGE)}
    faces = [GREY if ranking.is_eligible(candidate) else "none" for candidate in candidates]
    front = lower_front(list(zip(clean, reported, strict=True)))
    panels = [("Selection score against result", f"{unit(metric)[1]} on {objective.split}", scores)]
    panels += [("Clean against shifted calibration", "ECE (%) on test", clean)] * (split == "shift")
    for title, label, across in panels:
        with section.panel(title, label, f"ECE (%) on {split}") as axes:
            axes.scatter(across, reported, 10, facecolors=faces, edgecolors=GREY, linewidths=0.7)
            if across is clean:
                axes.step(
                    [clean[i] for i in front],
                    [reported[i] for i in front],
                    ".-",
                    where="post",
                    color=GREEN,
                    label="front",
                )
            for name, (candidate, colour) in marked.items():
                if candidate and candidate.name in names:
                    index = names.index(candidate.name)
                    axes.plot(across[index], reported[index], "D", color=colour, markeredgecolor="white", label=name)
            axes.legend(*axes.get_legend_handles_labels())
    if split == "shift":
        rows: list[list[Cell]] = [
            [*c.name, *(Figure.of(c, name, m) for name in found.reported for m in ("ece", FLOOR, "accuracy"))]
            for c in (candidates[index] for index in front)
        ]
        header = [
            "Method",
            "Calibrator",
            *(f"{name} {m}" for name in found.reported for m in ("ECE", "floor", "accuracy")),
        ]
        caption = "The front (%): none is better calibrated on both. It uses test data, so do not choose from it."
        section.tables.append(Table("front", caption, header, rows, 2))
    return section


def training_curves(found: Findings) -> Section | None:
    candidates = [*found.contenders, *found.verdict.rankings["sweep"].candidates]
    candidates.sort(key=lambda candidate: candidate is not found.verdict.winner)
    weighed = next((c for c in candidates if c.records[0].spec.recipe.weighter), None)
    adapted = next((c for c in candidates if "adafocal" in c.records[0].spec.recipe.components), None)
    section = Section("Learned weights and gammas", ["Of the winner, or else of the best method that has them."])
    if weighed:
        with section.panel(f"Weights of {short(weighed.method, 44)}", "epoch", "mean weight (a line a seed)") as axes:
            for seed, history in enumerate(filter(None, (found.folder.history(r.key) for r in weighed.records))):
                for index, name in enumerate(name for name in history[0] if name.startswith("weight/")):
                    label = None if seed else name.removeprefix("weight/")
                    axes.plot(
                        [r["epoch"] for r in history], [r[name] for r in history], ".-", color=f"C{index}", label=label
                    )
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.legend()
    if adapted and (history := found.folder.history(adapted.records[0].key)):
        with section.panel(f"Gammas of {short(adapted.method, 44)}", "epoch", "gamma (first seed)") as axes:
            bins = [name for name in history[0] if name.startswith("gamma/")]
            for index, name in enumerate(bins):
                label = {0: "least confident bin", len(bins) - 1: "most confident bin"}.get(index)
                colour = colormaps["viridis"](0.9 * index / len(bins))
                axes.plot([r["epoch"] for r in history], [r[name] for r in history], color=colour, label=label)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.legend()
    return section if section.pictures else None


def search(found: Findings) -> Section | None:
    if (ranking := found.ranking("search")) is None:
        return None
    methods, section = ranking.methods(), Section("What mattered in the search")
    shares = dict(list(importances(methods, found.objective).items())[:_IMPORTANCES])
    if not shares:
        section.paragraphs = [f"{len(methods)} finished settings are too few to say."]
        return section
    section.paragraphs = [
        f"PED-ANOVA over {len(methods)} finished settings: how far each parameter's values among the best quarter, by "
        f"{found.objective}, differ from its values among all. With few trials these shares are rough."
    ]
    with section.panel("Parameter importances", "share", height=1.2 + 0.22 * len(shares)) as axes:
        axes.barh(list(shares), list(shares.values()))
        axes.invert_yaxis()
    return section
