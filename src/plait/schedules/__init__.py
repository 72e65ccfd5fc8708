"""From a file in any format to its schedules, and from a schedule to its verdict."""

import os

from plait.plan import Plan

__all__ = ["load_plan"]


def load_plan(
    path: str | os.PathLike[str],
    *,
    collective: str | None = None,
    root: int | None = None,
    block_bytes: int | None = None,
    limit_factor: int | None = None,
) -> Plan:
    """Read the one schedule of a file, in any format that `plait check` takes.

    The options state what it computes, where the file does not. The plan may be faulty: it is
    proved when it is checked or run. Raises OSError if the file cannot be opened, and PlanError if
    it holds no plan. `limit_factor` multiplies the limits on what is read.
    """
    from plait._formats.schedule import Claim
    from plait.plan.limits import limits_times
    from plait.schedules.loading import only_plan

    with limits_times(limit_factor):
        return only_plan(path, Claim(collective, root, block_bytes))
