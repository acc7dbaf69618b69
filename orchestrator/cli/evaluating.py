"""The command ``evaluate``."""

import argparse
import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from shlex import quote

from orchestrator.errors import ATTENTION, DONE
from orchestrator.report.evaluation import next_step_of, overall_tables, part_table, shown_parts
from orchestrator.report.table import Table
from orchestrator.store.folder import REPORT
from orchestrator.store.outputs import check_writable, replace_file
from orchestrator.terminal.ending import Ending, SmallTable
from search_spaces.documents import assignments, merged
from trainables.errors import InputError
from trainables.shipping.evaluation import evaluating
from trainables.shipping.evaluation.annotations import ONLY_FOR_PARTS
from trainables.shipping.evaluation.new_data import observe
from trainables.shipping.evaluation.result import Evaluation
from trainables.shipping.format import read_bundle


def evaluate(args: argparse.Namespace) -> int:
    page = args.out / REPORT if args.out else None
    if page:
        _check_page(page)
    contents = read_bundle(args.bundle, args.device, args.trust_plugins)
    asked = evaluating.to_check(contents, args.coverage, args.by_class, args.max_error, args.min_recall, args.positive)
    values = merged(assignments(args.set))
    observed = observe(contents, args.data, None, values.pop("data", {}) | values, args.batch_size)
    flags = " --trust-plugins" * args.trust_plugins
    flags += "".join(f" --set {quote(own)}" for own in args.set if not any(key in own for key in ONLY_FOR_PARTS))
    names = evaluating.Names(quote(str(args.bundle)), quote(str(args.data)), flags)
    evaluation = evaluating.evaluate(contents, observed, asked, names)
    if page:
        from orchestrator.report.evaluation_page import evaluation_page  # slow to import

        replace_file(page, evaluation_page(contents, observed, evaluation, str(args.bundle), str(args.data)))
    if args.json:
        print(json.dumps(asdict(evaluation) | {"page": page and str(page)}, allow_nan=False))
    else:
        print(_ending(evaluation, evaluating.held_out_scores(contents.manifest), page))
    return ATTENTION if evaluation.problems else DONE


def _ending(evaluation: Evaluation, held_out: Mapping[str, float], page: Path | None) -> Ending:
    tables = [_small(table) for table in overall_tables(evaluation, held_out)]
    for by in shown_parts(evaluation):
        parts = enumerate(evaluation.by[by].values())
        troubled = {row for row, own in parts if own.broken or own.change in ("drift", "frequencies")}
        tables.append(_small(part_table(evaluation, by), troubled))
    notes = evaluation.notes[len(evaluation.problems) :]
    next_step, command = next_step_of(evaluation)
    return Ending(
        verdict=[evaluation.verdict],
        warnings=[*(f"Warning: {problem}" for problem in evaluation.problems), *(f"Note: {note}" for note in notes)],
        tables=tables,
        places={"Report": quote(str(page))} if page else {"For a report": "add --out DIR"},
        next_step=next_step,
        command=command,
    )


def _small(table: Table, leading: Collection[int] = ()) -> SmallTable:
    return SmallTable(table.caption, table.header, [list(map(str, row)) for row in table.rows], table.labels, leading)


def _check_page(page: Path) -> None:
    from orchestrator.report.evaluation_page import TITLE  # slow to import

    check_writable(page)
    if page.is_dir() or (page.exists() and f"<title>Peacock: {TITLE} ".encode() not in page.read_bytes()):
        raise InputError(f"{page} is no earlier evaluation, and would be lost. Choose another --out.")
