"""Workbooks that are written row by row in constant memory, and in which text stays text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from plait._util.files import replacing
from plait._util.text import printable

Cell = str | int | float | bool | None

MAX_ROWS = 1_048_576
MAX_CELL = 32_767  # UTF-16 units
MAX_EXACT = 10**15  # A spreadsheet shows no more digits than these.
CUT = " [cut]"


class Sheet:
    """A sheet of a workbook. Rows that it cannot hold go on in another, named like "cases 2"."""

    def __init__(
        self, book: xlsxwriter.Workbook, name: str, headings: Sequence[str], widths: Sequence[float]
    ) -> None:
        self._book, self._name, self._headings, self._widths = book, name, headings, widths
        self._pages = 0
        self._begin_page()

    def add(self, cells: Iterable[Cell]) -> None:
        """None leaves a cell empty."""
        if self._rows == MAX_ROWS:
            self._begin_page()
        for column, cell in enumerate(cells):
            if isinstance(cell, bool):
                self._page.write_boolean(self._rows, column, cell)
            elif _is_showable_number(cell):
                self._page.write_number(self._rows, column, cell)
            elif cell is not None and cell != "":
                self._page.write_string(self._rows, column, _cell_text(str(cell)))
        self._rows += 1

    def _begin_page(self) -> None:
        self._pages += 1
        name = self._name if self._pages == 1 else f"{self._name} {self._pages}"
        self._page = self._book.add_worksheet(name)
        self._page.freeze_panes(1, 0)
        self._page.autofilter(0, 0, MAX_ROWS - 1, len(self._headings) - 1)
        bold = self._book.add_format({"bold": True, "bottom": 1})
        for column, heading in enumerate(self._headings):
            width = (
                self._widths[column] if column < len(self._widths) else len(heading.encode()) + 4
            )
            self._page.set_column(column, column, width)
            self._page.write_string(0, column, _cell_text(heading), bold)
        self._rows = 1


class Workbook:
    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self._book = book

    def sheet(self, name: str, headings: Sequence[str], widths: Sequence[float] = ()) -> Sheet:
        """Sheets keep the order in which they are made, and may be filled side by side."""
        return Sheet(self._book, name, headings, widths)


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    """A workbook that replaces `path` when the block succeeds."""
    with TemporaryDirectory(prefix="plait-xlsx-") as folder:
        draft = Path(folder, "draft.xlsx")
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(draft, options) as book:
                yield Workbook(book)
        except FileCreateError as error:
            raise error.args[0] from None
        with draft.open("rb") as source, replacing(path) as file:
            copyfileobj(source, file)


def _is_showable_number(cell: Cell) -> bool:
    if isinstance(cell, int):
        return abs(cell) < MAX_EXACT
    return isinstance(cell, float) and math.isfinite(cell)


def _cell_text(text: str) -> str:
    text = printable(text[: MAX_CELL + 1])
    if text.startswith("<r>") and text.endswith("</r>"):
        text += " "  # XlsxWriter would take it for markup of its own.
    units = text.encode("utf-16-le")
    if len(units) > 2 * MAX_CELL:
        return units[: 2 * (MAX_CELL - len(CUT))].decode("utf-16-le", "ignore") + CUT
    return text
