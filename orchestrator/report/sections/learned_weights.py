"""The weighter's weights and AdaFocal's gammas, epoch by epoch."""

from collections.abc import Iterator

from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from orchestrator.report.drawing import Section, short
from orchestrator.report.findings import Findings


def sections(found: Findings) -> Iterator[Section]:
    candidates = [c for c in (*found.contenders, *found.outcome.rankings["sweep"].candidates) if not c.members]
    candidates.sort(key=lambda candidate: candidate is not found.outcome.winner)
    weighed = next((c for c in candidates if c.records[0].spec.learner.recipe.weighter), None)
    adapted = next((c for c in candidates if "adafocal" in c.records[0].spec.learner.recipe.components), None)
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
    if section.pictures:
        yield section
