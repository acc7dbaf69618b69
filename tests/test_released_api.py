"""A program that follows a release's docs keeps working. released_api.json lists what they offered."""

import inspect
import json

import pytest

import peacock
import trainables
from orchestrator.cli.arguments import parse
from search_spaces.documents import flattened
from tests.helpers import ROOT
from tests.helpers.reading import settings

RELEASED = json.loads((ROOT / "tests/released_api.json").read_text())


@pytest.mark.parametrize("name, parameters", RELEASED["signatures"].items())
def test_a_released_call_still_binds(name, parameters):
    owner, *attributes = name.split(".")
    target = getattr(trainables, owner)
    for attribute in attributes:
        target = getattr(target, attribute)
    signature = inspect.signature(target)
    signature.bind(*parameters["positional"], **dict.fromkeys(parameters["keyword_only"]))
    by_name = [name for name in parameters["required"] if name not in ("self", "cls")]
    signature.bind(*[None] * (len(parameters["required"]) - len(by_name)), **dict.fromkeys(by_name))
    assert set(parameters["positional"]) <= set(signature.parameters)


@pytest.mark.parametrize("command, flags", RELEASED["flags"].items())
def test_the_released_flags_are_all_there(command, flags, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    assert set(flags) <= set(capsys.readouterr().out.split())


def test_the_released_settings_are_all_there():
    assert set(RELEASED["settings"]) <= set(flattened(settings().model_dump()))


@pytest.mark.parametrize("package", [peacock, trainables])
def test_the_released_names_are_exported_and_every_export_loads(package):
    assert set(RELEASED["exports"][package.__name__]) <= set(package.__all__) == set(dir(package))
    assert all(getattr(package, name) for name in package.__all__)
