"""The test kit from Python: `check` compares two functions, and `cases` does so under pytest."""

from typing import Any, Unpack

from plait.testing._options import Function, Options
from plait.testing._suite import Suite

__all__ = ["cases", "check"]


def check(operator: Function, reference: Function, inputs: Any, **options: Unpack[Options]) -> None:
    """Returns if `operator` agrees with `reference`, and otherwise raises AssertionError.

    `inputs` holds the arguments of one call, or shapes such as `("m k", "k n")` for which cases
    are drawn. Both functions run in copies of this process, so a crash or a hang fails only this
    check. A wrong argument raises `plait.ArgumentError`.
    """
    __tracebackhide__ = True
    suite = Suite(operator, reference, inputs, options)
    try:
        for case in suite.cases():
            if (verdict := suite.judge(case)).failure:
                raise AssertionError(verdict.failure)
    finally:
        suite.close()


def cases(
    operator: Function, reference: Function, inputs: Any, **options: Unpack[Options]
) -> Suite:
    """Like `check`, but for pytest: assign it to a name such as `test_softmax`.

    Each case is then a test of its own.
    """
    return Suite(operator, reference, inputs, options)
