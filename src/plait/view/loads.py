"""The data of the traffic matrix, and of the load on each link of a topology."""

from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from plait._util.text import counted
from plait.plan import Plan
from plait.plan.model import Column

if TYPE_CHECKING:
    from plait.synthesis import Score


def traffic_data(plan: Plan, is_broken: Column) -> dict[str, Any]:
    """The pairs of ranks that exchange data, the heaviest first, each with its tasks.

    Data moves from a task's sources to its rank, and on to its destinations, as for a score. But
    this takes a faulty plan too, and lists only the pairs in use.
    """
    slices, owners = plan.slices, plan.slice_tasks()
    actors = plan.stream_ranks[plan.tasks.stream[owners]]
    hops = (slices.rank != actors) & (slices.length > 0) & (is_broken[owners] == 0)
    ends = np.where(plan.slice_is_source(), [slices.rank, actors], [actors, slices.rank])[:, hops]
    tasks: dict[tuple[int, int], list[int]] = {}
    units: dict[tuple[int, int], int] = {}
    for pair, task, length in zip(
        zip(*ends.tolist(), strict=True),
        owners[hops].tolist(),
        slices.length[hops].tolist(),
        strict=True,
    ):
        tasks.setdefault(pair, []).append(task)
        units[pair] = units.get(pair, 0) + length
    amount = cache(plan.terms.amount)
    return {
        "total": amount(sum(units.values())),
        "pairs": [
            [*pair, units[pair], amount(units[pair]), tasks[pair]]
            for pair in sorted(units, key=lambda pair: (-units[pair], pair))
        ],
    }


def links_data(plan: Plan, score: "Score") -> dict[str, Any]:
    """Each direction of each link, by the share of the schedule's time for which it is busy."""
    longest = max((link.load / link.bandwidth for link in score.links), default=0) or 1
    facts = [counted(score.steps, "step")]
    if score.bandwidth is not None:
        facts.append(f"bandwidth {_number(score.bandwidth)}")
    if score.share is not None and score.bound is not None:
        facts.append(f"{float(score.share):.1%} of the bound of {_number(score.bound)}")
    return {
        "facts": ", ".join(facts),
        "links": [
            {
                "name": f"{link.source} → {link.target}",
                "load": _amount(plan, link.load),
                "bandwidth": _number(link.bandwidth),
                "busy": float(link.load / link.bandwidth / longest),
            }
            for link in sorted(score.links, key=lambda link: -link.load / link.bandwidth)
        ],
    }


def _number(value: Fraction) -> str:
    return f"{float(value):.6g}"


def _amount(plan: Plan, load: Fraction) -> str:
    """Traffic that takes several routes need not divide into whole units."""
    if load.denominator == 1:
        return plan.terms.amount(int(load))
    return f"{_number(load)} × {plan.terms.amount(1)}"  # noqa: RUF001
