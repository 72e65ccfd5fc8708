"""The options of `mpi4py.rc`, and the variables that override them."""

import os
import sys
import warnings
from typing import Any

_TRUTHS = dict.fromkeys(("1", "y", "yes", "on", "true"), True)
_TRUTHS |= dict.fromkeys(("0", "n", "no", "off", "false"), False)

_CHOICES: dict[str, tuple[Any, ...]] = {  # the default first
    "initialize": (True, False),
    "finalize": (None, True, False),
    "threads": (True, False),
    "thread_level": ("multiple", "serialized", "funneled", "single"),
    "errors": ("exception", "default", "abort", "fatal"),
}


def option(name: str) -> Any:
    choices = _CHOICES[name]
    value = getattr(getattr(sys.modules.get("mpi4py"), "rc", None), name, choices[0])
    value = os.environ.get(f"MPI4PY_RC_{name.upper()}") or value
    if isinstance(value, str):
        value = _TRUTHS.get(value.strip().lower(), value.strip().lower())
    if value in choices:
        return value
    allowed = ", ".join(map(repr, choices))
    warnings.warn(
        f"mpi4py.rc.{name} is {value!r}; allowed: {allowed}", RuntimeWarning, stacklevel=2
    )
    return choices[0]
