"""Where saved tensors lie, in ATK's layout: KIND/[NODE/]CASE_FILE_STEM/ID/."""

import os
import re
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from plait.errors import ArgumentError
from plait.testkit.job import Job

BENCHMARK_SUFFIX = "_benchmark"
CASE_ID = re.compile(r"-?[0-9]+")
OUTPUT_FILE = re.compile(r"output_(grad_)?([0-9]+)\.(?:pt|bin)")
OUTPUT_INFO = "output_info.json"
CHANGED_INPUTS = "changed_inputs.json"
INPUT_FILES = ("input.bin", "method_input.bin", "tensor_input.bin")
MAX_DEPTH = 6
MAX_FOLDERS = 20_000


def destination(job: Job, *parts: str) -> Path:
    """Where this job saves; its cases get a folder each in there."""
    return Path(job.save_folder or ".", *parts, Path(job.case_file).stem)


def benchmark_label(job: Job) -> str:
    return job.benchmark_backend + BENCHMARK_SUFFIX


def find_outputs(job: Job, root: str, node: str | None) -> Path:
    """The folder of cases at or below `root`, for a node or else for the benchmark."""
    what = "benchmark outputs" if node is None else f"outputs for {node}"
    found = _search(Path(root).resolve(), _is_output)
    if "output" in job.save:  # Or the node under test might be compared with itself.
        own = [destination(job, "output", each.name).resolve() for each in job.nodes if each.runs]
        found = [folder for folder in found if folder not in own]
    # A node's own folder is taken as it is; from higher up, the two kinds are never mixed.
    found = [
        folder
        for folder in found
        if Path(root).resolve().is_relative_to(folder.parent)
        or folder.parent.name.endswith(BENCHMARK_SUFFIX) == (node is None)
    ]
    found = _preferring(found, lambda folder: folder.name == Path(job.case_file).stem)
    label = node or benchmark_label(job)
    return _only(_preferring(found, lambda folder: folder.parent.name == label), root, what)


def find_inputs(job: Job, root: str) -> Path:
    found = _search(Path(root).resolve(), _is_input)
    found = _preferring(found, lambda folder: folder.parent.parent.name != "input_final")
    found = _preferring(found, lambda folder: folder.name == Path(job.case_file).stem)
    return _only(found, root, "inputs")


def _is_output(name: str) -> bool:
    return name == OUTPUT_INFO or bool(OUTPUT_FILE.fullmatch(name) or name.startswith("rank_"))


def _is_input(name: str) -> bool:
    return name in INPUT_FILES


@lru_cache(maxsize=64)
def _search(root: Path, is_wanted: Callable[[str], bool]) -> list[Path]:
    """Every folder whose numbered subfolders hold such files."""

    def is_case(folder: Path) -> bool:
        is_numbered = CASE_ID.fullmatch(folder.name) is not None
        return is_numbered and any(is_wanted(path.name) for path in folder.iterdir())

    if not root.is_dir():
        raise ArgumentError(f"{root} is no folder, so nothing saved can be read from it")
    if is_case(root):
        return [root.parent]
    found, waiting, seen = [], deque([(root, 0)]), {root}
    while waiting:
        folder, depth = waiting.popleft()
        children = [c for c in folder.iterdir() if c.is_dir() and os.access(c, os.R_OK | os.X_OK)]
        if any(map(is_case, children)):
            found.append(folder)
            continue
        for child in children if depth < MAX_DEPTH else ():
            if not child.name.startswith(".") and child.resolve() not in seen:
                seen.add(child.resolve())
                waiting.append((child, depth + 1))
        if len(seen) > MAX_FOLDERS:
            raise ArgumentError(f"{root} has over {MAX_FOLDERS} folders; name one further down")
    return sorted(found)


def _preferring(folders: list[Path], is_better: Callable[[Path], bool]) -> list[Path]:
    return [folder for folder in folders if is_better(folder)] or folders


def _only(folders: list[Path], root: str, what: str) -> Path:
    if not folders:
        raise ArgumentError(
            f"{root} holds no saved {what}; expected a folder for each case id, at or below it"
        )
    if len(folders) > 1:
        shown = ", ".join(map(str, folders[:5])) + (", ..." if len(folders) > 5 else "")
        raise ArgumentError(f"{root} holds {len(folders)} sets of {what}; name one: {shown}")
    return folders[0]
