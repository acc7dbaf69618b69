"""Which settings mattered in a search."""

from collections.abc import Iterator

from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.importance import importances

_IMPORTANCES = 15


def sections(found: Findings) -> Iterator[Section]:
    if (ranking := found.ranking(lambda study: study.samples)) is None:
        return
    methods = ranking.methods()
    section = Section("What mattered in the search")
    shares = dict(list(importances(methods, found.objective).items())[:_IMPORTANCES])
    if not shares:
        section.paragraphs = [f"{len(methods)} finished settings are too few to say."]
        yield section
        return
    section.paragraphs = [
        f"PED-ANOVA over {len(methods)} finished settings: how far each parameter's values among the best quarter, by "
        f"{found.objective}, differ from its values among all. With few trials these shares are rough."
    ]
    with section.panel("Parameter importances", "share", height=1.2 + 0.22 * len(shares)) as axes:
        axes.barh(list(shares), list(shares.values()))
        axes.invert_yaxis()
    yield section
