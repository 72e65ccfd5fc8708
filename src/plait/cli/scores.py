"""A score as text for people, or as fields of JSON."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plait.synthesis import Score, Topology
    from plait.synthesis.topology import Node

MAX_LISTED = 16


def score_fields(score: "Score") -> dict[str, Any]:
    """Numbers that may be fractions are strings, such as "48/7"."""

    def exact(value: Any) -> Any:
        return str(value) if isinstance(value, Fraction) else value

    def fields(row: Any) -> dict[str, Any]:
        return {name: exact(value) for name, value in row._asdict().items()}

    cut = score.cut
    return {
        "steps": score.steps,
        "bandwidth": exact(score.bandwidth),
        "bound": exact(score.bound),
        "optimal": score.share == 1,
        "busiest_link": score.busiest and fields(score.busiest),
        "cut": cut and {**fields(cut), "links": list(map(fields, cut.links))},
    }


def score_lines(score: "Score") -> list[str]:
    lines = [f"steps: {score.steps}"]
    if score.busiest is None or score.bandwidth is None:
        return [*lines, "no data crosses a link"]
    source, target, bandwidth, load = score.busiest
    lines.append(
        f"busiest link: {source} -> {target}, with a load of {_number(load)} "
        f"at a bandwidth of {_number(bandwidth)}"
    )
    if score.bound is None or score.share is None:
        verdict = "no bound is known for this collective"
    elif score.share == 1:
        verdict = "100% of the bound, and so optimal"
    else:
        verdict = f"{min(float(score.share), 0.999):.1%} of the bound of {_number(score.bound)}"
    return [*lines, f"bandwidth: {_number(score.bandwidth)}, {verdict}"]


def cut_lines(score: "Score", topology: "Topology") -> list[str]:
    if (cut := score.cut) is None:
        return []
    others = [node for node in topology.nodes if node not in set(cut.nodes)]
    if not cut.nodes:
        where = "the links that leave each rank"
    elif len(cut.nodes) <= len(others):
        where = f"the links out of {_nodes(cut.nodes)}"
    else:
        where = f"the links into {_nodes(others)}"
    terms = [f"{_number(it)} ({source} -> {target})" for source, target, it in cut.links]
    if len(terms) > MAX_LISTED:
        counts = Counter(link.bandwidth for link in cut.links)
        terms = [f"{count} x {_number(bandwidth)}" for bandwidth, count in counts.items()]
    share = f"({cut.share})" if cut.share.denominator > 1 else cut.share
    amount = "the whole vector" if cut.share == 1 else f"{cut.share} times the whole vector"
    return [
        f"bottleneck: {where} must carry {amount}",
        f"  their bandwidth is {' + '.join(terms)} = {_number(cut.bandwidth)}",
        f"  so the bound is {_number(cut.bandwidth)} / {share} = {_number(cut.bound)}",
    ]


def _nodes(nodes: Sequence["Node"]) -> str:
    return "{" + ", ".join(map(str, nodes)) + "}"


def _number(value: Fraction) -> str:
    if Fraction(short := f"{float(value):.12g}") == value:
        return short
    return f"{value} (about {float(value):.5g})"
