"""The options of `check` and `cases`."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Literal, TypedDict

from plait.errors import ArgumentError

Function = Callable[..., Any] | str  # or the name of an operator


class Options(TypedDict, total=False):
    kwargs: Mapping[str, Any]
    dtypes: Any
    dims: Mapping[str, int | Sequence[int]]
    values: Any
    count: int
    non_finite: bool
    layouts: bool | str | Sequence[str]
    strides: bool
    gradients: bool
    compile: bool | Literal["dynamic"]
    numpy: bool
    standard: str | dict[str, Any]
    timeout: float
    seed: int


def require_sound(options: Options) -> None:
    known = list(Options.__annotations__)
    for name in options:
        if name not in known:
            close = get_close_matches(name, known, 1)
            hint = f"did you mean {close[0]}?" if close else f"allowed: {', '.join(known)}"
            raise ArgumentError(f"there is no option {name!r}; {hint}")
    timeout, count, seed = (
        options.get("timeout", 1),
        options.get("count", 1),
        options.get("seed", 0),
    )
    rules = {
        "timeout": (isinstance(timeout, int | float) and timeout > 0, "seconds above 0"),
        "count": (isinstance(count, int) and 0 < count <= 100_000, "1 to 100000"),
        "seed": (isinstance(seed, int) and 0 <= seed < 2**32, "0 to 2**32 - 1"),
        "compile": (options.get("compile", False) in (False, True, "dynamic"), 'True or "dynamic"'),
        "kwargs": (isinstance(options.get("kwargs", {}), Mapping), "a dict"),
        "dims": (isinstance(options.get("dims", {}), Mapping), 'a dict, such as {"k": 64}'),
    }
    for name, (is_sound, allowed) in rules.items():
        if not is_sound:
            raise ArgumentError(f"{name} is {dict(options)[name]!r:.80}; allowed: {allowed}")
