"""Turns a missing optional dependency into the command that installs it."""

from importlib.util import find_spec

from plait.errors import ArgumentError


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise ArgumentError(
            f"this needs {', '.join(missing)}, from the {extra} extra; "
            f'in a clone of Plait, run: pip install ".[{extra}]"'
        )
