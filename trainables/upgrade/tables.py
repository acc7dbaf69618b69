"""What format 1 stored about tables."""

import html
import json
import re

from trainables.upgrade.stored import Document, Read

_COLUMNS = "tokenizer/columns.json"
_KINDS = {"as numbers": "number", "as dates": "date", "as categories": "category"}
_ROLE = re.compile(r"'([^']*)' as the (input|split|group|domain)")
_USE = re.compile(r"((?:'.*?'(?:, )?)+)(?: and [\d,]+ more)? (as (?:numbers|dates|categories)|left out as [a-z ]+)[;.]")


def upgrade_bundle(manifest: Document, read: Read) -> dict[str, bytes]:
    """The files that take the place of stored ones."""
    if not manifest.get("inputs"):  # only the report says that the scores were percentages
        report = html.unescape((read("report.html") or b"").decode(errors="replace"))
        if found := re.search(r"'([^'<>]*)' is read as percentages", report):
            manifest["reading"] = {"column": found[1], "percent": True}
    if not (content := read(_COLUMNS)):
        return {}
    encoding = json.loads(content)
    encoding["notation"] = {"decimal": _decimal(encoding["columns"])}
    for column in encoding["columns"]:
        column.pop("decimal_comma", None)
    return {_COLUMNS: json.dumps(encoding).encode()}


def upgrade_folder(identity: Document, config: Document, read: Read) -> None:
    """Adds to ``identity["settled"]`` how each column was read."""
    data = identity["data"]
    if config.get("data", {}).get("name") != "files":
        return
    settled = identity["settled"]["data"]
    if "/in-memory/" in str(config["data"].get("path")):  # the names of X's columns gave them roles
        for note in data.get("notes", ())[:1]:
            settled |= {f"{role}_column": title for title, role in _ROLE.findall(note)}
    if not data.get("from_table"):
        return
    kinds: dict[str, str] = {}
    for note in (note for note in data["notes"] if note.startswith("Features: ")):
        for names, use in _USE.findall(note):
            kinds |= dict.fromkeys(names[1:-1].split("', '"), _KINDS.get(use, "ignore"))
    if content := read(f"best/{_COLUMNS}"):
        columns = json.loads(content)["columns"]
        kinds |= {column["name"]: column["kind"] for column in columns}
        settled.setdefault("decimal", _decimal(columns))
    settled.setdefault("kinds", kinds)


def _decimal(columns: list[Document]) -> str:
    """Each column had a mark of its own."""
    return "comma" if any(column.get("decimal_comma") for column in columns) else "point"
