"""Limits on the work that reading and proving may take, and the factor that raises them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from plait.errors import ArgumentError, PlanError

MAX_FACTOR = 1 << 16

_factor = ContextVar("limit_factor", default=1)


class LimitError(PlanError):
    """The work was given up at a limit. That says nothing about the schedule."""


def raised(limit: int) -> int:
    return limit * _factor.get()


@contextmanager
def limits_times(factor: int | None) -> Iterator[None]:
    """With None, the factor stays as it is."""
    if factor is not None and not (isinstance(factor, int) and 1 <= factor <= MAX_FACTOR):
        raise ArgumentError(f"limit_factor is {factor!r}; allowed: 1 to {MAX_FACTOR}")
    token = _factor.set(factor or _factor.get())
    try:
        yield
    finally:
        _factor.reset(token)
