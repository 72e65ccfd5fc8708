"""Runs a design's generator, and writes its cases one by one."""

import json
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO, Literal

from msgspec import Struct

import plait
from plait.errors import ArgumentError, PlaitError
from plait.testkit.cases.dtypes import TEXT_DTYPES, find_dtype, unknown_dtype
from plait.testkit.cases.fields import parameter_fields
from plait.testkit.cases.model import CaseConfig
from plait.testkit.design.choices import Choice
from plait.testkit.design.generator import settled, too_large
from plait.testkit.design.schema import MAX_CASES, UNDOCUMENTED_KEYS, Design, read_design
from plait.testkit.plugins.registries import DATATYPE_REGISTRY, GENERATOR_REGISTRY
from plait.testkit.yaml_file import YamlFile

# Left out unless they are set, as in most of ATK's own files.
RARE_KEYS = (
    *("triton_name", "triton_api_type", "kernel_name", "kernel_api_type", "compute_times"),
    *("fusion_mode", "fusion_api_type", "dist_api_type", "acl_json", "save_name", "uuid"),
    *("downloaded", "xrun_cs_name", "xrun_data", "strategy", "same_strides"),
)


class ExpansionRequest(Struct, frozen=True, kw_only=True):
    design: str
    plugins: tuple[str, ...]
    seed: int
    dtype_numbers: int | None
    extra_numbers: int | Literal["all"] | None
    dtypes: tuple[str, ...]
    max_case_bytes: int
    timeout: float


class Expansion(Struct, kw_only=True):
    path: str = ""
    count: int = 0
    boundary_count: int = 0
    notes: list[str] = []  # for the user to read


def write_cases(
    request: ExpansionRequest, out: BinaryIO, on_case: Callable[[], object]
) -> Expansion:
    """The plugins must be loaded. `on_case` is called after each case."""
    file, expansion = YamlFile(Path(request.design)), Expansion()
    design = _adjusted(file, request, expansion.notes)
    try:
        generator_class = GENERATOR_REGISTRY[design.generate]
    except PlaitError as error:
        raise file.error(["generate"], str(error)) from None
    with _blamed(lambda: f"{file.path}: the generator {design.generate!r}"):
        generator = generator_class(design)
        if (length := len(generator)) > MAX_CASES:
            raise ArgumentError(f"it would make {length} cases; allowed: {MAX_CASES}")
    ids: set[int] = set()
    unused_ids = (candidate for candidate in count() if candidate not in ids)
    with _blamed(lambda: f"{file.path}: case {expansion.count}"):
        for case in map(settled, islice(generator, length)):
            if case.data_bytes() > request.max_case_bytes:
                raise too_large(case, request.max_case_bytes)
            ids.add(case_id := next(unused_ids) if case.id in ids else case.id)
            case.id = case_id
            out.write(b",\n" if expansion.count else b"[\n")
            out.write(_encoded(case))
            expansion.count += 1
            expansion.boundary_count += case.is_boundary
            on_case()
    if not expansion.count:
        raise ArgumentError(f"{file.path} gives no cases; raise dtype_numbers")
    out.write(b"\n]\n")
    return expansion


def _encoded(case: CaseConfig) -> bytes:
    unused = {
        key for key in RARE_KEYS if getattr(case, key) == CaseConfig.model_fields[key].default
    }
    fields = case.model_dump(exclude=unused)
    for _, items in parameter_fields(fields):
        for item in items:
            if item["memory_layout"] is None:
                del item["memory_layout"]
    text = json.dumps(fields, ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def plugin_line(frames: traceback.StackSummary) -> str:
    """Where the outermost code that is not Plait's stood."""
    ours = (str(Path(plait.__file__).parent), "<")
    theirs = [
        f for f in frames if not f.filename.startswith(ours) and "contextlib" not in f.filename
    ]
    in_plugin = [frame for frame in theirs if frame.filename == theirs[0].filename]
    return f" at {in_plugin[-1].filename}, line {in_plugin[-1].lineno}" if in_plugin else ""


@contextmanager
def _blamed(subject: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except PlaitError as error:
        raise ArgumentError(f"{subject()}: {error}") from None
    except (Exception, SystemExit) as error:
        line = plugin_line(traceback.extract_tb(error.__traceback__))
        if isinstance(error, OSError) and not line:
            raise  # from writing the file
        raise ArgumentError(f"{subject()}: {type(error).__name__}{line}: {error}") from None


def _adjusted(file: YamlFile, request: ExpansionRequest, notes: list[str]) -> Design:
    design = read_design(file)
    design._seed, design._max_case_bytes = request.seed, request.max_case_bytes
    if request.dtype_numbers is not None:
        design.dtype_numbers = request.dtype_numbers
    if request.extra_numbers is not None:
        design.extra_numbers = request.extra_numbers
    if request.dtypes:
        _keep_dtypes(design, request.dtypes)
    for key in UNDOCUMENTED_KEYS:
        if getattr(design, key) is not None:
            notes.append(str(file.error([key], "only a generator plugin gives this key a meaning")))
    for steps, each in design.placed_inputs():
        for name in each.dtypes.values:
            if not (find_dtype(str(name)) or name in TEXT_DTYPES or name in DATATYPE_REGISTRY):
                problem = file.error((*steps, "dtypes"), unknown_dtype(name))
                if not request.plugins:
                    raise problem
                notes.append(str(problem))  # The executor's plugin may define it.
    return design


def _keep_dtypes(design: Design, names: tuple[str, ...]) -> None:
    """A tensor that has none of them, such as an index, keeps its own."""
    tensors = [each for _, each in design.placed_inputs() if each.is_tensor]
    offered = {name: find_dtype(name) or name for t in tensors for name, _ in t.dtypes.options}
    wanted = {name: find_dtype(name) or name for name in names}
    for name, dtype in wanted.items():
        if dtype not in offered.values():
            raise ArgumentError(
                f"no tensor of the design is {name!r}; it has: {', '.join(offered)}"
            )
    for each in tensors:
        if kept := [pair for pair in each.dtypes.options if offered[pair[0]] in wanted.values()]:
            weights = [weight for _, weight in kept] if each.dtypes.weights else None
            each.dtypes = Choice(values=[name for name, _ in kept], weights=weights)
