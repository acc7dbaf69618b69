"""Only trainables/upgrade knows that an older format existed."""

import re

import pytest

from tests.helpers import ROOT

DOOR = ROOT / "trainables/upgrade"
PACKAGES = ("peacock", "orchestrator", "search_spaces", "trainables")
SIGNS = {
    "a format by its number": r"(?i)\bformat[ _](version )?\d",
    "a stored version that is looked at": r"(?i)\[.format_version.\]|get\(.format_version|format_version *[<>=!]=|"
    r"format_version *[<>]|[<>=!]= *\S*format_version",
    "the setting rule": r"(?i)\brule[ _]\d|[\"']rule[\"']|(settings|objective)\.rule\b",
    "the list of words": r"words\.json",
    "a module under a second name": r"sys\.meta_path|sys\.modules\[f?.trainables",
    "a step of the upgrade": r"trainables\.upgrade\.\w|trainables\.upgrade import (?!FORMAT_VERSION|load_|upgraded_)",
}


@pytest.mark.parametrize("sign", SIGNS)
def test_only_the_upgrade_names_an_older_format(sign):
    sources = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    found = [path for path in sources if re.search(SIGNS[sign], path.read_text())]
    assert found, "the upgrade itself should show this sign"
    assert [path for path in found if not path.is_relative_to(DOOR)] == []
