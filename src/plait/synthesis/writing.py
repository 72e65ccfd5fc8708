"""Writes a forest as a plan. Gathering runs down its trees, and reducing runs up them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from plait.plan import Builder, Plan, Slice
from plait.plan.builder import Stream
from plait.synthesis.forest import Forest


class Run(NamedTuple):
    """Consecutive chunks of the whole vector that one rank treats alike."""

    start: int
    stop: int
    depth: int
    parent: int
    children: tuple[int, ...]


def write_plan(forest: Forest, collective: str, root: int | None, name: str) -> Plan:
    forest = sorted(forest, key=lambda tree: (tree.root, tree.parents))
    ranks, total = len(forest[0].parents), sum(tree.chunks for tree in forest)
    chunks = total // ranks if collective in ("all_gather", "reduce_scatter") else total
    builder = Builder(collective, ranks, chunks=chunks, root=root, lengths="uniform", name=name)
    if collective not in ("all_gather", "broadcast"):
        _reduce(builder, _runs(forest, with_children=True))
    if collective not in ("reduce_scatter", "reduce"):
        _gather(builder, _runs(forest, with_children=False))
    return builder.build()


def _gather(builder: Builder, runs: list[list[Run]]) -> None:
    ranks, collective = builder.ranks, builder.collective.name
    if collective != "all_reduce":  # where a rank's contribution shows that it has entered the call
        every = ((rank, run) for rank, own in zip(ranks, runs, strict=True) for run in own)
        _hand_over((rank, ranks[run.parent]) for rank, run in every if run.depth)
    for depth, level in sorted(_by_depth(runs).items()):
        for receiver, run in level:
            part, sender = slice(run.start, run.stop), ranks[run.parent if depth else receiver]
            if depth > 1 or collective == "all_reduce":
                source = sender.output[part]
            else:
                source = _own_block(sender.input, sender, run, collective == "all_gather")
            if depth or collective == "all_gather":
                sender.copy(source, ranks[receiver].output[part])
        _hand_over((ranks[run.parent], ranks[receiver]) for receiver, run in level if depth)


def _reduce(builder: Builder, runs: list[list[Run]]) -> None:
    ranks, scatters = builder.ranks, builder.collective.name == "reduce_scatter"
    # A child's partial sums lie in its parent's scratch, in the order of the vector.
    slots: dict[tuple[int, int], Slice] = {}
    for child, own in enumerate(runs):
        for run in sorted(own, key=lambda each: each.parent):
            if run.depth:
                slots[child, run.start] = ranks[run.parent].scratch(
                    ranks[child].input[run.start : run.stop]
                )
    starts = [[run.start for run in own] for own in runs]

    def partial_sum(child: int, run: Run) -> Slice:
        first = starts[child][bisect_right(starts[child], run.start) - 1]
        slot = slots[child, first]
        return Slice(slot.rank, slot.buffer, slot.start + run.start - first, run.stop - run.start)

    for depth, level in sorted(_by_depth(runs).items(), reverse=True):
        for number, run in level:
            rank = ranks[number]
            sources = [
                rank.input[run.start : run.stop],
                *(partial_sum(it, run) for it in run.children),
            ]
            rank.reduce(
                sources,
                slots[number, run.start] if depth else _own_block(rank.output, rank, run, scatters),
            )
        _hand_over((ranks[number], ranks[run.parent]) for number, run in level if depth)


def _own_block(buffer: Slice, rank: Stream, run: Run, is_one_block: bool) -> Slice:
    first = rank.rank * buffer.length * is_one_block
    return buffer[run.start - first : run.stop - first]


def _hand_over(pairs: Iterable[tuple[Stream, Stream]]) -> None:
    distinct = list(dict.fromkeys(pairs))
    for sender, receiver in distinct:
        sender.signal(receiver)
    for sender, receiver in distinct:
        receiver.wait(sender)


def _runs(forest: Forest, with_children: bool) -> list[list[Run]]:
    """Each rank's, in order."""
    runs: list[list[Run]] = [[] for _ in forest[0].parents]
    for tree, stop in zip(forest, accumulate(tree.chunks for tree in forest), strict=True):
        depths = tree.depths()
        children = _children(tree.parents, depths) if with_children else defaultdict(list)
        for rank, (own, depth) in enumerate(zip(runs, depths, strict=True)):
            run = Run(stop - tree.chunks, stop, depth, tree.parents[rank], tuple(children[rank]))
            if own and own[-1][2:] == run[2:]:
                run = run._replace(start=own.pop().start)
            own.append(run)
    return runs


def _children(parents: list[int], depths: list[int]) -> dict[int, list[int]]:
    """In the order in which their sums arrive, so that each can be added as it does."""
    heights = [0] * len(parents)
    for rank in sorted(range(len(parents)), key=lambda each: -depths[each])[:-1]:
        heights[parents[rank]] = max(heights[parents[rank]], heights[rank] + 1)
    children = defaultdict(list)
    for rank in sorted(range(len(parents)), key=heights.__getitem__):
        children[parents[rank]].append(rank)
    return children


def _by_depth(runs: list[list[Run]]) -> dict[int, list[tuple[int, Run]]]:
    levels = defaultdict(list)
    for rank, own in enumerate(runs):
        for run in own:
            levels[run.depth].append((rank, run))
    return levels
