"""Timings from an earlier report: a workbook in ATK's layout, or our JSON."""

import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import islice
from pathlib import Path

import msgspec

from plait.errors import ArgumentError, PlaitError
from plait.testkit.job import Job, Node
from plait.testkit.results import REPORT_FORMAT, REPORT_VERSION, Timing
from plait.testkit.saved.archives import require_modest_archive

MAX_REPORT_BYTES = 2**30  # of JSON, or of a workbook once unpacked
MAX_ROWS = 2**20
MAX_TITLE_ROWS = 20
ID_HEADING = "编号"
TIME_HEADING = re.compile(r"(.+)_(Device|端到端)性能\s*[(\uff08]us[)\uff09]", re.IGNORECASE)

Table = dict[str, dict[int, Timing]]  # by node, then by case


class _Run(msgspec.Struct):
    node: str
    is_benchmark: bool = False
    timing: Timing | None = None


class _Case(msgspec.Struct):
    id: int
    runs: list[_Run] = []


class _Report(msgspec.Struct):
    format: str
    version: int
    cases: msgspec.Raw


def find_timings(job: Job, node: Node) -> dict[int, Timing]:
    """The timings of that name; else of that ATK backend, of the tested node, or the only ones."""
    table = _read(Path(str(node.saved_timings)).absolute())
    if node.name in table:
        return table[node.name]
    names = [name for name, timings in table.items() if timings]
    backend = node.name.removesuffix(node.plugin_name or "")
    names = [name for name in names if node.plugin_name and name.startswith(backend)] or names
    if job.nodes[0].name in names:
        return table[job.nodes[0].name]
    if len(names) == 1:
        return table[names[0]]
    if not names:
        raise ArgumentError(f"{node.saved_timings} holds no timings; it needs a performance task")
    raise ArgumentError(
        f"{node.saved_timings} has timings of {', '.join(names)}; "
        f"give node {node.name} the name of the one that you mean"
    )


@lru_cache(maxsize=8)
def _read(path: Path) -> Table:
    if not path.is_file():
        raise ArgumentError(f"{path} is no file, so no timings can be read from it")
    if (size := path.stat().st_size) > MAX_REPORT_BYTES:
        raise ArgumentError(f"{path} has {size} bytes; allowed: {MAX_REPORT_BYTES}")
    if not zipfile.is_zipfile(path):
        return _from_json(path)
    require_modest_archive(path, min(MAX_REPORT_BYTES, 200 * size + 2**24))
    try:
        return _from_workbook(path)
    except PlaitError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise ArgumentError(f"{path} is not a readable xlsx workbook: {error}") from None


def _from_json(path: Path) -> Table:
    try:
        report = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Report)
        if report.format != REPORT_FORMAT:
            raise ValueError(f"its format is {report.format!r}")
        if report.version != REPORT_VERSION:
            raise ValueError(f"its version is {report.version}, which needs another release")
        cases = msgspec.json.decode(report.cases, type=list[_Case])
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ArgumentError(f"{path} is not an xlsx or JSON test report: {error}") from None
    table: Table = {run.node: {} for case in cases for run in case.runs}
    for case in cases:
        for run in case.runs:
            if (timing := run.timing) and not run.is_benchmark and (timing.wall or timing.device):
                table[run.node][case.id] = timing
    return table


def _from_workbook(path: Path) -> Table:
    import openpyxl  # type: ignore[import-untyped]

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles, which do not matter here
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
            for sheet in workbook:
                if sheet.title.strip().lower() == "statistic":
                    sheet.reset_dimensions()
                    rows = islice(sheet.iter_rows(values_only=True), MAX_ROWS)
                    return _from_rows(path, enumerate(rows, 1))
    raise ArgumentError(f"{path} has no sheet named statistic")


def _from_rows(path: Path, rows: Iterator[tuple[int, Sequence[object]]]) -> Table:
    for _, row in islice(rows, MAX_TITLE_ROWS):
        if ID_HEADING in (headings := [str(cell).strip() for cell in row]):
            break
    else:
        raise ArgumentError(f"{path}: the sheet statistic has no column {ID_HEADING}")
    columns = {i: found for i, text in enumerate(headings) if (found := TIME_HEADING.match(text))}
    id_column = headings.index(ID_HEADING)
    table: Table = {heading[1]: {} for heading in columns.values()}
    for line, row in rows:
        cells = dict(enumerate(row))
        if (case_id := _number(cells.get(id_column))) is None:
            continue
        for column, heading in columns.items():
            # ATK writes 0 where its profiler gave nothing.
            if (microseconds := _number(cells.get(column)) or 0) > 0:
                timing = table[heading[1]].setdefault(int(case_id), Timing())
                field = "device" if heading[2].lower() == "device" else "wall"
                if getattr(timing, field) not in (None, microseconds / 1e6):
                    raise ArgumentError(f"{path}, row {line}: case {case_id:.0f} has two timings")
                setattr(timing, field, microseconds / 1e6)
    return table


def _number(cell: object) -> float | None:
    try:
        number = float(str(cell))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
