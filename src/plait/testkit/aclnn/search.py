"""Finds the library that holds an operator."""

import os
from pathlib import Path
from typing import NamedTuple

from plait.errors import PlaitError
from plait.testkit.aclnn.library import Library

FIRST_PHASE = "GetWorkspaceSize"
CUSTOM_LIBRARY = "op_api/lib/libcust_opapi.so"
USUAL_VENDORS = [
    vendor + kind
    for vendor in ("customize", "custom")
    for kind in ("", "_math", "_nn", "_cv", "_transformer")
]


class LibraryOperator(NamedTuple):
    name: str  # of the second phase
    library: Library
    origin: str  # the file that it is really in, and how that was found


class Operators:
    def __init__(self, library: str | None, device: int) -> None:
        self._device = device
        self._candidates = {Path(library): ""} if library else _from_environment()
        self._libraries: dict[Path, Library] = {}
        self._found: dict[str, LibraryOperator] = {}
        if not self._candidates:
            raise PlaitError(
                "no library is named, and ATK_CUSTOM_OPP_PATH, ASCEND_CUSTOM_OPP_PATH and "
                "ASCEND_OPP_PATH lead to none; name one, as in dut=aclnn:./libop.so"
            )
        # A bad library or an absent device is to stop the run before its first case.
        _ = self._library(next(iter(self._candidates))).memory

    def find(self, name: str) -> LibraryOperator:
        name = name if name.startswith("acl") else f"aclnn{name}"
        if name not in self._found:
            self._found[name] = self._search(name)
        return self._found[name]

    def _search(self, name: str) -> LibraryOperator:
        for path, source in self._candidates.items():
            if (library := self._library(path)).defines(name + FIRST_PHASE):
                files = dict.fromkeys(map(library.file_of, (name + FIRST_PHASE, name)))
                origin = " and ".join(map(str, files))
                if list(files) != [path.resolve()]:
                    origin += f" (a dependency of {path})"
                return LibraryOperator(name, library, f"{origin} ({source})" if source else origin)
        searched = ", ".join(map(str, self._candidates))
        raise PlaitError(f'there is no {name}{FIRST_PHASE} in {searched}; C++ needs extern "C"')

    def _library(self, path: Path) -> Library:
        if path not in self._libraries:
            self._libraries[path] = Library(path, self._device)
        return self._libraries[path]


def _from_environment() -> dict[Path, str]:
    """In ATK's order, but vendors of any name count, after the usual ones."""
    found: dict[Path, str] = {}

    def add(paths: list[Path], source: str) -> None:
        found.update({path: source for path in paths if path.is_file() and path not in found})

    if file := os.environ.get("ATK_CUSTOM_OPP_PATH"):
        if not Path(file).is_file():
            raise PlaitError(f"ATK_CUSTOM_OPP_PATH is {file!r}, which is not a file")
        add([Path(file)], "from ATK_CUSTOM_OPP_PATH")
    for folder in filter(None, os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(":")):
        add([*_vendors(Path(folder)), Path(folder, CUSTOM_LIBRARY)], "from ASCEND_CUSTOM_OPP_PATH")
    if system := os.environ.get("ASCEND_OPP_PATH"):
        add(_vendors(Path(system)), "a vendor under ASCEND_OPP_PATH")
        for root in (Path(system), Path(system).parent):
            add(sorted(root.glob("lib64/libopapi*.so")), "the system's own operator")
    return found


def _vendors(root: Path) -> list[Path]:
    usual = [root / "vendors" / vendor / CUSTOM_LIBRARY for vendor in USUAL_VENDORS]
    return usual + sorted(root.glob(f"vendors/*/{CUSTOM_LIBRARY}"))
