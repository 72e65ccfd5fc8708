"""From the path of a design to the path of its case file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from plait._util.files import replacing, require_writable
from plait.errors import ArgumentError
from plait.testkit.design.plugin_process import write_cases_apart
from plait.testkit.design.schema import DEFAULT_CASE_BYTES, MAX_CASES
from plait.testkit.design.writing import Expansion, ExpansionRequest, write_cases

MAX_TIMEOUT = 86_400


def default_output(design: str | os.PathLike[str]) -> Path:
    """Where ATK writes, below the current folder."""
    stem = Path(design).stem
    return Path("result", stem, "json", f"all_{stem}.json")


def expand(
    design: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    plugins: Sequence[str | os.PathLike[str]] = (),
    seed: int = 1234,
    dtype_numbers: int | str | None = None,
    extra_numbers: int | str | None = None,
    dtypes: Sequence[str] = (),
    max_case_bytes: int | None = None,
    timeout: float = 60,
) -> Expansion:
    """The two numbers replace the design's. Each of `dtypes` may hold several, with commas.

    `timeout` is the seconds that a plugin may take over one case.
    """
    if not 0 < timeout <= MAX_TIMEOUT:
        raise ArgumentError(f"--timeout is {timeout:g}; allowed: seconds above 0, up to a day")
    extra: int | Literal["all"] | None = "all"
    if str(extra_numbers).lower() != "all":
        extra = _count("extra_numbers", extra_numbers, ", or all")
    request = ExpansionRequest(
        design=os.fspath(design),
        plugins=tuple(os.fspath(plugin) for plugin in plugins),
        seed=seed,
        dtype_numbers=_count("dtype_numbers", dtype_numbers),
        extra_numbers=extra,
        dtypes=tuple(name for text in dtypes for name in text.replace(",", " ").split()),
        max_case_bytes=max_case_bytes or DEFAULT_CASE_BYTES,
        timeout=timeout,
    )
    if output is None:
        if not Path(design).exists():  # before any folder is made
            raise ArgumentError(f"{os.fspath(design)}: no such file")
        output = default_output(design)
        output.parent.mkdir(parents=True, exist_ok=True)
    require_writable("--output", output, sources=[design, *plugins])
    with replacing(output) as out:
        if plugins:
            expansion = write_cases_apart(request, out)
        else:
            expansion = write_cases(request, out, lambda: None)
    expansion.path = os.fspath(output)
    return expansion


def _count(name: str, given: int | str | None, other: str = "") -> int | None:
    if given is None:
        return None
    if not (text := str(given)).isdecimal() or len(text) > 9 or int(text) > MAX_CASES:
        raise ArgumentError(f"{name} is {given!r}; allowed: 0 to {MAX_CASES}{other}")
    return int(text)
