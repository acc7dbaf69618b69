"""The docs' examples run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest
import torch
import yaml

from search_spaces.presets import preset_names, read_preset
from search_spaces.schema import Run, Screen, Search
from search_spaces.settings import Settings
from search_spaces.space import Space
from tests.helpers import ROOT
from tests.helpers.commands import TINY, results
from trainables.learners.network import Training

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def text(page):
    return (ROOT / "docs" / page).read_text()


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", text(page), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["own-loss.md", "own-loop.md"])
def test_the_how_to_pages_fit_a_screen(page):
    assert len(text(page).splitlines()) <= 30


def test_your_own_loss(run):
    Path("entropy.py").write_text(block("own-loss.md", "python"))
    _, command, study, *flags = block("own-loss.md", "sh").split()
    run(command, study, *TINY, *flags)
    assert {row["components"] for row in results(Path("sweeps/digits"))} == {"none", "dual", "entropy", "dual+entropy"}


@pytest.mark.slow
def test_your_own_loop():
    torch.manual_seed(0)
    exec(block("own-loop.md", "python"), names := {})
    assert names["scores"]["accuracy"] > 0.6 and names["scores"]["ece"] < 0.06


def test_the_python_page(sweep_here):
    code = block("python.md", "python").replace("peacock.sweep(", "sweep_here(")
    exec(code, names := {"sweep_here": sweep_here})
    assert names["probabilities"].argmax(1).tolist()[:2] == [0, 1]


def test_the_search_ranges_example_is_valid():
    settings = Settings.checked(
        {"preset": "digits", **read_preset("digits"), **yaml.safe_load(block("studies.md", "yaml"))}
    )
    variant = Space(settings, settings.model_part).build(
        lambda name, domain: domain.values[-1] if hasattr(domain, "values") else domain.high
    )
    assert (variant.recipe.options["acls"]["margin"], variant.recipe.options["rankmixup"]["mode"]) == (8, "full")


def test_every_setting_and_preset_is_documented():
    names = {name for model in (Settings, Training, Run, Screen, Search) for name in model.model_fields}
    assert [name for name in names if f"`{name}" not in text("settings.md")] == []
    assert [name for name in preset_names() if name.removeprefix("cifar10") + "`" not in text("presets.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
