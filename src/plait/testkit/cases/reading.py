"""Reads a case file one case at a time, so that its size does not decide the memory needed."""

import json
import os
import re
import weakref
from array import array
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

from plait.errors import ArgumentError

MAX_CASE_CHARACTERS = 2**24
MAX_ID = 2**63 - 1
FIRST_READ = 2**16
NOT_SPACE = re.compile(r"[^ \t\r\n]")


class CaseFile:
    """A case file, indexed by id.

    Only the ids are checked here; whatever else is wrong in a case is that case's error.

    The cases are copied to a temporary file, so editing the original does not disturb a run.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._positions: dict[int, int] = {}
        self._offsets = array("q", [0])  # of each case's name, and of its text
        self._boundary = bytearray()
        self._copy = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                scanner = _Scanner(file, self.path)
                for case in scanner.items():
                    self._add(case, scanner)
        except UnicodeDecodeError:
            raise ArgumentError(f"{self.path} is not UTF-8 text; save it as that") from None
        except OSError as error:
            raise ArgumentError(f"{self.path}: {error.strerror}") from None
        self._copy.flush()
        self.ids = list(self._positions)

    def name(self, case_id: int) -> str:
        return self._piece(2 * self._positions[case_id])

    def text(self, case_id: int) -> str:
        """As compact JSON, in which NaN and Infinity may stand bare."""
        return self._piece(2 * self._positions[case_id] + 1)

    def is_boundary(self, case_id: int) -> bool:
        return bool(self._boundary[self._positions[case_id]])

    def _piece(self, index: int) -> str:
        start, end = self._offsets[index : index + 2]
        return os.pread(self._copy.fileno(), end - start, start).decode()

    def _add(self, case: Any, scanner: "_Scanner") -> None:
        position = len(self._positions)
        which = f"item {position + 1} of the array"
        if not isinstance(case, dict):
            raise scanner.error(f"{which} is {json.dumps(case):.40}; a case is an object")
        case_id = case.get("id", 0)
        if type(case_id) is not int or abs(case_id) > MAX_ID:
            raise scanner.error(
                f"{which} has the id {json.dumps(case_id):.40}; allowed: an integer"
            )
        if (earlier := self._positions.setdefault(case_id, position)) != position:
            has = f"the id {case_id}" if "id" in case else "no id, which counts as 0"
            raise scanner.error(f"{which} has {has}, like item {earlier + 1}; ids must differ")
        self._boundary.append(case.get("is_boundary") in (True, "true", "True"))
        name = str(case.get("name") or case.get("aclnn_name") or "")
        for piece in (name, json.dumps(case, ensure_ascii=False, separators=(",", ":"))):
            written = self._copy.write(piece.encode(errors="backslashreplace"))
            self._offsets.append(self._offsets[-1] + written)


class _Scanner:
    """A reader of the outer array, which leaves each item to the standard decoder."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path = file, path
        self._text, self._at, self._lines_dropped = "", 0, 0
        self._decoder = json.JSONDecoder()

    def items(self) -> Iterator[Any]:
        if (first := self._peek()) != "[":
            found = f"starts with {first!r}" if first else "is empty"
            raise self.error(f"the file {found}; a case file is a JSON array of cases: [{{...}}]")
        self._at += 1
        is_open = self._peek() != "]"
        while is_open:
            item, end = self._item()
            yield item  # The place is still the item's start, for the caller's errors.
            self._at = end
            if (mark := self._peek()) not in (",", "]"):
                raise self.error(
                    "a ',' or ']' must follow a case" if mark else "the file is cut short"
                )
            if is_open := mark == ",":
                self._at += 1
                self._peek()
        self._at += 1
        if self._peek():
            raise self.error("there is more text after the array of cases")

    def error(self, message: str) -> ArgumentError:
        line = 1 + self._lines_dropped + self._text.count("\n", 0, self._at)
        return ArgumentError(f"{self._path}, line {line}: {message}")

    def _item(self) -> tuple[Any, int]:
        while True:
            try:
                return self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # The longest token, -Infinity, is reported at its start, and so is a string.
                may_go_on = len(self._text) - error.pos < 10 or "Unterminated" in error.msg
                if may_go_on and len(self._text) - self._at > MAX_CASE_CHARACTERS:
                    raise self.error(f"a case is over {MAX_CASE_CHARACTERS} characters") from None
                if not (may_go_on and self._read_more()):
                    self._at = error.pos
                    near = self._text[error.pos :][:30].partition("\n")[0]
                    where = f"before {near!r}" if near else "at the end"
                    reason = error.msg.removesuffix(" at").removesuffix(" starting")
                    raise self.error(f"not JSON: {reason} {where}") from None
            except (RecursionError, ValueError):
                raise self.error("a case is nested too deeply, or has too long a number") from None

    def _peek(self) -> str:
        """Moves to the next character that is no space; at the end there is none."""
        while not (found := NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _read_more(self) -> bool:
        if more := self._file.read(max(FIRST_READ, len(self._text) - self._at)):
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
