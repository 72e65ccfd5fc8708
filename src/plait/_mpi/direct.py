"""Lets the core take a call without a Python frame, which would be a fifth of a small one."""

import inspect
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from plait import _core
from plait._mpi.state import CommState

_F = TypeVar("_F", bound=Callable[..., Any])


class Route(NamedTuple):
    """How a method's arguments reach a method of the context."""

    method: object
    names: tuple[str, ...]
    values: tuple[object, ...]  # the defaults, with ... for none, and then the constants
    places: tuple[int, ...]  # in `values`, of each argument that is passed on
    starts_request: bool
    unused: (
        int  # the parameter that is not passed on, or -1. If it is given, Python takes the call.
    )
    state_type: type = CommState


class _Parameter(int):
    """Stands for the argument at this place."""


def direct(function: _F, unused: str = "") -> _F:
    """For a method that only passes its arguments, and constants, to one method of `self._state`.

    It is called once here, to see what it passes.
    """
    _, *parameters = inspect.signature(function).parameters.values()
    names = tuple(sys.intern(each.name) for each in parameters)
    values = [... if each.default is each.empty else each.default for each in parameters]
    calls = []

    class Recorder:
        def __getattr__(self, name: str) -> Callable[..., None]:
            return lambda *passed: calls.append((name, passed))

    given = [None if name == unused else _Parameter(at) for at, name in enumerate(names)]
    request = function(SimpleNamespace(_state=Recorder()), *given)
    ((name, passed),) = calls
    places = []
    for argument in passed:
        if not isinstance(argument, _Parameter):
            values.append(argument)
        places.append(int(argument) if isinstance(argument, _Parameter) else len(values) - 1)
    where = names.index(unused) if unused else -1
    route = Route(
        getattr(CommState, name), names, (*values,), (*places,), request is not None, where
    )
    return _core.mpi_direct_call(function, route)
