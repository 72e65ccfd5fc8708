"""`plait atk case`: expands a design into ATK's result folder, with copies for spreadsheets."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path

from plait._util.files import replacing
from plait.testkit.atk_cli.parsing import Command, warn
from plait.testkit.cases.reading import CaseFile
from plait.testkit.design import expand
from plait.testkit.reports.workbook import Cell, open_workbook

DEFAULT_SEED = 1234
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def generate(command: Command) -> None:
    seed = command.integer("seed", 0, 2**32 - 1)
    made = expand(
        Path(command.required("file")),
        None,
        plugins=command.values.get("plugin_path", ()),
        seed=DEFAULT_SEED if seed is None else seed,
        dtype_numbers=command.integer("dtype_numbers", 0),
        extra_numbers=command.text("extra_numbers"),
        dtypes=command.values.get("dtype_filter", ()),
    )
    for note in made.notes:
        warn(note)
    cases = CaseFile(case_file := Path(made.path))
    headings = list({key: None for case in _cases(cases) for key in case})
    table = case_file.parents[1] / "csv" / f"{case_file.stem}.csv"
    workbook = case_file.parents[1] / "excel" / f"{case_file.stem}.xlsx"
    for path in (table, workbook):
        path.parent.mkdir(exist_ok=True)
    with replacing(table) as file, open_workbook(workbook) as book:
        # Excel takes a file with no byte-order mark for one in the local encoding.
        text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="")
        lines, sheet = csv.writer(text), book.sheet("cases", headings)
        lines.writerow(map(_no_formula, headings))
        for case in _cases(cases):
            sheet.add(row := [_cell(case.get(key)) for key in headings])
            lines.writerow(map(_no_formula, row))
        text.detach()
    print(f"{made.count} cases", made.path, table, workbook, sep="\n")


def _cases(cases: CaseFile) -> Iterator[dict[str, object]]:
    return (json.loads(cases.text(case_id)) for case_id in cases.ids)


def _cell(value: object) -> Cell:
    if value is None or isinstance(value, str | int | float):
        return value
    return json.dumps(value, ensure_ascii=False)


def _no_formula(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
