"""Compares what the outputs hold at the end with what the collective requires."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from plait._util.text import counted, listed
from plait.check.faults import in_place_note
from plait.check.report import finding, first_few, named_ranks
from plait.check.walk import NO_TASK, UNKNOWN, UNWRITTEN, Result, WalkOutput
from plait.plan import Buffer, Plan, Slice
from plait.plan.collective import MAX_RANKS, SCANNING, Requirement
from plait.plan.finding import MAX_ALIKE, Finding
from plait.plan.model import Column

MAX_TREES_EXPLAINED = 4 * MAX_RANKS
MAX_WRONG_RANGES = 1 << 16
MANY = 1000

_CONTENTS = [index for index, name in enumerate(Result._fields) if name not in ("rank", "writer")]


class WrongRange(NamedTuple):
    """A range of an output that holds the wrong value, and the ranks it should come from."""

    result: Result
    contributors: range
    input_start: int


def wrong_results(plan: Plan, outcome: WalkOutput) -> list[Finding]:
    """A wrong value that spreads is one finding, as are the mistakes of one line on one rank."""
    groups: dict[object, list[WrongRange]] = {}
    for count, wrong in enumerate(_wrong_ranges(plan, outcome)):
        result = wrong.result
        by_value = (result.tree, result.offset, result.length, *wrong[1:])
        origin = NO_TASK if result.writer == NO_TASK else plan.tasks.origin.item(result.writer)
        by_place = (result.rank, origin, result.tree, result.offset - wrong.input_start)
        keys = [by_place] if result.writer == NO_TASK else [by_value, by_place]
        group = next((groups[key] for key in keys if key in groups), [])
        group.append(wrong)
        groups.update(dict.fromkeys(keys, group))
        if count == MAX_WRONG_RANGES:
            break
    distinct = list({id(group): group for group in groups.values()}.values())
    findings = [_word(plan, outcome, group) for group in distinct[:MAX_ALIKE]]
    if len(distinct) > MAX_ALIKE or sum(map(len, distinct)) > MAX_WRONG_RANGES:
        findings.append(Finding("wrong-result", "not shown: more wrong ranges like these"))
    return findings


def overwritten_results(plan: Plan, outcome: WalkOutput) -> list[Finding]:
    """Outputs that a write to the input spoils in place."""
    spoiled = {}
    for result in map(Result._make, outcome.results[_field(outcome, "is_current") == 0].tolist()):
        if result.writer != NO_TASK and result.tree != UNKNOWN:
            spoiled[result.writer] = result

    def word(result: Result) -> Finding:
        message = (
            f"{plan.terms.task(plan, result.writer)} writes to the input, "
            f"and so overwrites {_output(plan, result)}{in_place_note(plan, result.rank)}"
        )
        return finding(plan, "wrong-result", message, result.writer)

    return first_few(list(spoiled.values()), word)


def early_exits(plan: Plan, outcome: WalkOutput) -> list[Finding]:
    """A barrier's only result is that nobody leaves before everybody has come."""
    leavers: dict[int, list[int]] = {}
    if plan.collective.name == "barrier":
        for rank, absent in outcome.early_exits.tolist():
            leavers.setdefault(absent, []).append(rank)

    def word(absent: int) -> Finding:
        message = (
            f"{named_ranks(leavers[absent])} can leave the barrier before rank {absent} has "
            f"entered it: no chain of signals leads there from rank {absent}"
        )
        return Finding("wrong-result", message, (f"rank {leavers[absent][0]}, exit",))

    return first_few(list(leavers), word)


def has_unknown_results(outcome: WalkOutput) -> bool:
    return bool((_field(outcome, "tree") == UNKNOWN).any())


def has_same_bits(plan: Plan, outcome: WalkOutput) -> bool:
    """For a correct plan. Only all_reduce gives several ranks the same reduction."""
    if plan.collective.name != "all_reduce" or not len(outcome.results):
        return True
    start, tree = _field(outcome, "start"), _field(outcome, "tree")
    begins_run = start == 0
    begins_run[1:] |= tree[1:] != tree[:-1]
    runs = np.stack((start, tree), axis=1)[begins_run]
    if len(runs) % plan.ranks:
        return False
    by_rank = runs.reshape(plan.ranks, -1)
    return bool((by_rank == by_rank[0]).all())


def _wrong_ranges(plan: Plan, outcome: WalkOutput) -> Iterator[WrongRange]:
    collective, ranks = plan.collective, plan.ranks
    is_scan = collective.name in SCANNING
    bounds = np.searchsorted(_field(outcome, "rank"), np.arange(ranks + 1)).tolist()
    blocks, required, starts = range(0), list[Requirement](), list[int]()
    right = None  # what a rank held that met these requirements
    for rank in range(ranks):
        rows = outcome.results[bounds[rank] : bounds[rank + 1]]
        # Except in a scan, ranks with the same blocks have the same requirements.
        if len(rows) and (is_scan or collective.blocks_in(rank, Buffer.OUTPUT) != blocks):
            blocks = collective.blocks_in(rank, Buffer.OUTPUT)
            required = [block for block in collective.requirements(rank) if block.length]
            starts = [block.output_start for block in required]
            right = None
        # In most collectives all ranks end alike, and a large plan has ranks² rows.
        if (contents := rows.take(_CONTENTS, axis=1).tobytes()) == right:
            continue
        right = contents
        for _, start, length, tree, offset, prefix, writer, is_current in rows.tolist():
            if tree == UNKNOWN or not (is_current or writer == NO_TASK):
                right = None
                continue  # Another finding explains it.
            tree = tree if is_current else UNWRITTEN
            for index in range(max(bisect_right(starts, start) - 1, 0), len(required)):
                block_start, block_length, contributors, input_start = required[index]
                low, high = max(start, block_start), min(start + length, block_start + block_length)
                if low >= high:
                    break
                held, wanted = offset + low - start, input_start + low - block_start
                if len(contributors) == 1:
                    has_ranks = tree == contributors[0]
                else:
                    has_ranks = contributors == range(prefix)
                if held != wanted or not has_ranks:
                    held, right = wanted if tree == UNWRITTEN else held, None
                    result = Result(rank, low, high - low, tree, held, prefix, writer, is_current)
                    yield WrongRange(result, contributors, wanted)


def _word(plan: Plan, outcome: WalkOutput, group: list[WrongRange]) -> Finding:
    result, contributors, input_start = group[0]
    wanted = _input(plan, contributors[0], input_start, result.length)
    if len(contributors) > 1:
        within_rank = wanted.removeprefix(f"rank {contributors[0]}").lstrip(", ")
        is_total = len(contributors) == plan.ranks
        whose = f"all {plan.ranks} ranks" if is_total else named_ranks(contributors)
        wanted = f"the reduction of {within_rank} of {whose}"
    kind, problem = plan.terms.unwritten_output, "it is never written"
    if result.tree != UNWRITTEN:
        kind, problem = "wrong-result", _difference(plan, _leaves(plan, outcome, result), group[0])
    message = f"{_output(plan, result)} should hold {wanted}, but {problem}"
    if len(group) > 1:
        others = named_ranks({wrong.result.rank for wrong in group[1:]})
        message += f" (and {counted(len(group) - 1, 'more range')} like it, on {others})"
    if result.writer == NO_TASK:
        return Finding(kind, message, (f"rank {result.rank}, exit",))
    return finding(plan, kind, message, result.writer)


def _difference(plan: Plan, leaves: Counter[tuple[int, int]] | None, wrong: WrongRange) -> str:
    if leaves is None:
        return "it holds far more contributions than that"
    times = {rank: leaves.pop((rank, wrong.input_start), 0) for rank in wrong.contributors}
    problems = []
    if missing := [rank for rank, count in times.items() if count == 0]:
        problems.append(f"the contribution of {named_ranks(missing)} is missing")
    for count in sorted({count for count in times.values() if count > 1})[:MAX_ALIKE]:
        how = {2: "doubled", MANY: f"counted {MANY} times or more"}.get(
            count, f"counted {count} times"
        )
        ranks = named_ranks(rank for rank in times if times[rank] == count)
        problems.append(f"the contribution of {ranks} is {how}")
    if leaves:
        strays = [_input(plan, rank, start, wrong.result.length) for rank, start in sorted(leaves)]
        problems.append(f"it wrongly holds {listed(strays)}")
    return ", and ".join(problems)


def _leaves(plan: Plan, outcome: WalkOutput, result: Result) -> Counter[tuple[int, int]] | None:
    """How often each (rank, input unit) is in a value; None if there are too many to tell."""
    counts = Counter({(result.tree, result.offset): 1})
    # A tree is newer than its operands, so taking the newest first visits each only once.
    pending = [(-result.tree, result.offset)]
    visits = 0
    while -pending[0][0] >= plan.ranks:
        negated, offset = heappop(pending)
        times = counts.pop((-negated, offset))
        first, stop = outcome.operand_offsets[-negated : -negated + 2]
        if (visits := visits + stop - first) > MAX_TREES_EXPLAINED:
            return None
        for tree, shift in outcome.operands[first:stop].tolist():
            operand = (tree, offset + shift)
            if operand not in counts:
                heappush(pending, (-tree, offset + shift))
            counts[operand] = min(counts[operand] + times, MANY)
    return counts


def _field(outcome: WalkOutput, name: str) -> Column:
    return outcome.results[:, Result._fields.index(name)]


def _input(plan: Plan, rank: int, start: int, length: int) -> str:
    return plan.terms.range(Slice(rank, Buffer.INPUT, start, length))


def _output(plan: Plan, result: Result) -> str:
    return plan.terms.range(Slice(result.rank, Buffer.OUTPUT, result.start, result.length))
