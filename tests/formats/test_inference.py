"""The collective is told from a result, and no fault is explained away."""

from dataclasses import replace
from itertools import accumulate

import pytest

from plait import check_plan
from plait._formats.schedule import Case, Claim, Schedule
from plait.plan import Buffer, Collective, Draft, Slice, Task, TaskKind
from plait.schedules.inference import infer_collective

IN, OUT = Buffer.INPUT, Buffer.OUTPUT


def unstated(ranks, moves, target=OUT):
    """A move is (receiver, start, length, [(sender, offset), ...]), made between two barriers."""
    sizes = [0] * 2 * ranks
    tasks = []
    for receiver, start, length, parts in moves:
        sources = tuple(Slice(sender, IN, offset, length) for sender, offset in parts)
        destination = Slice(receiver, target, start, length)
        kind = TaskKind.COPY if len(parts) == 1 else TaskKind.REDUCE
        tasks.append(Task(kind, receiver, sources, (destination,)))
        for part in (*sources, destination):
            block = part.buffer * ranks + part.rank
            sizes[block] = max(sizes[block], part.start + length)
    draft = Draft("test", Collective("custom", ranks, 1, None, "uniform", "separate", tuple(sizes)))
    for rank in range(ranks):
        draft.add_stream(rank)

    def barrier():
        pairs = [(a, b, draft.add_channel()) for a in range(ranks) for b in range(ranks) if a != b]
        for sender, _, channel in pairs:
            draft.add_task(Task(TaskKind.SIGNAL, sender, channel=channel))
        for _, waiter, channel in pairs:
            draft.add_task(Task(TaskKind.WAIT, waiter, channel=channel))

    barrier()
    for task in tasks:
        draft.add_task(task)
    barrier()
    return Schedule((Case(draft.build()),), len(tasks), is_unstated=True)


def judge(schedule, **claim):
    with_collective = infer_collective(schedule, Claim(**claim))
    plan = with_collective.cases[0].plan
    kinds = {finding.kind for finding in (*with_collective.findings, *check_plan(plan).findings)}
    return plan.collective, kinds, " ".join(with_collective.notes)


def moves_of(name, counts, root=None):
    everyone, starts = range(len(counts)), [0, *accumulate(counts)]
    receivers = [root] if name in ("reduce", "gather") else everyone
    if name in ("all_reduce", "reduce"):
        return [(r, 0, counts[r], [(j, 0) for j in everyone]) for r in receivers]
    if name in ("all_gather", "gather"):
        return [(r, starts[j], counts[j], [(j, 0)]) for r in receivers for j in everyone]
    if name == "all_to_all":
        return exchange([counts] * len(counts))
    if name == "ring":
        return [(r, 0, counts[r], [((r - 1) % len(counts), 0)]) for r in everyone]
    if name == "broadcast":
        return [(r, 0, counts[r], [(root, 0)]) for r in everyone if r != root]
    senders = [root] if name == "scatter" else everyone
    return [(r, 0, counts[r], [(j, starts[r]) for j in senders]) for r in everyone]


def exchange(matrix):
    return [
        (r, sum(above[r] for above in matrix[:j]), count, [(j, sum(row[:r]))])
        for j, row in enumerate(matrix)
        for r, count in enumerate(row)
        if count
    ]


REGULAR = [
    ("all_reduce", None),
    ("all_gather", None),
    ("reduce_scatter", None),
    ("all_to_all", None),
    ("reduce", 1),
    ("gather", 1),
    ("scatter", 1),
    ("broadcast", 1),
]


@pytest.mark.parametrize("ranks", [2, 3, 5])
@pytest.mark.parametrize(("name", "root"), REGULAR)
def test_regular_collectives(name, root, ranks):
    target = IN if name == "broadcast" else OUT
    collective, kinds, note = judge(unstated(ranks, moves_of(name, [24] * ranks, root), target))
    assert (collective.name, collective.root, collective.chunks, kinds) == (name, root, 24, set())
    assert name in note and "24 bytes" in note and "--collective" in note


@pytest.mark.parametrize("counts", [[8, 24, 4, 16], [8, 0, 8, 12], [8, 16, 16, 16]])
@pytest.mark.parametrize(("name", "root"), [REGULAR[index] for index in (1, 2, 5, 6)])
def test_uneven_collectives(name, root, counts):
    collective, kinds, _ = judge(unstated(4, moves_of(name, counts, root)))
    assert (collective.name, collective.root, kinds) == (name, root, set())
    assert collective.counts == tuple(counts)


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ([[4, 8, 0], [12, 4, 20], [8, 8, 4]], "uneven all_to_all"),
        ([[16, 8, 8], [8, 8, 8], [8, 8, 8]], "uneven all_to_all"),
        ([[0, 40], [0, 0]], "a send of 40 bytes from rank 0 to rank 1"),
        ([[0, 0, 0], [0, 0, 0], [40, 0, 0]], "from rank 2 to rank 0"),
        ([[0, 8, 0], [0, 0, 8], [8, 0, 0]], "a ring of sends of 8 bytes"),
    ],
)
def test_messages_between_pairs(matrix, words):
    collective, kinds, note = judge(unstated(len(matrix), exchange(matrix)))
    assert collective.counts == tuple(count for row in matrix for count in row)
    assert not kinds and words in note


def faulty(moves):
    """The first or last move lost, short, shifted or doubled, or a rank's output lost."""
    for index in {0, len(moves) - 1}:
        receiver, start, length, parts = moves[index]
        (sender, offset), *rest = parts
        changes = [
            [(receiver, start, length - 4, parts)],
            [(receiver, start + 4, length, parts)],
            [(receiver, start, length, [(sender, offset + 4), *rest])],
            [(receiver, start, length, [*parts, parts[0]])],
        ]
        if len(moves) > 1:
            changes.append([])
        if rest:
            changes.append([(receiver, start, length, rest)])
        for change in changes:
            yield moves[:index] + change + moves[index + 1 :]
    if len(receivers := {move[0] for move in moves}) > 1:
        for lost in receivers:
            yield [move for move in moves if move[0] != lost]


@pytest.mark.parametrize(("name", "root"), [*REGULAR, ("ring", None)])
def test_no_single_fault_is_explained_away(name, root):
    for moves in faulty(moves_of(name, [24] * 4, root)):
        if name == "reduce" and moves[0][2] < 24:
            continue  # Its only task is shorter: a correct reduce of less data.
        collective, kinds, note = judge(unstated(4, moves, IN if name == "broadcast" else OUT))
        assert kinds and kinds <= {"wrong-result", "out-of-bounds"}, (moves, note)
        assert collective.name == name.replace("ring", "all_to_all"), (moves, note)
        assert collective.root == root and "uneven" not in note and "nearest" in note


def test_a_hole_in_an_uneven_exchange_is_the_missing_block():
    moves = exchange([[4, 8, 28], [12, 40, 20], [8, 16, 4]])
    collective, kinds, _ = judge(unstated(3, moves[:4] + moves[5:]))
    assert (collective.counts[4], kinds) == (40, {"wrong-result"})


def test_a_short_last_block_needs_the_users_word():
    schedule = unstated(3, exchange([[8, 8, 8], [8, 8, 8], [8, 8, 4]]))
    assert judge(schedule)[1] == judge(schedule, collective="all_to_all")[1] == {"wrong-result"}
    assert judge(schedule, collective="all_to_all_v")[1] == set()
    assert "cut short" in infer_collective(schedule, Claim("all_to_all_v")).warnings[0]


@pytest.mark.parametrize(
    "moves",
    [
        [(rank, 0, 8, [(rank, 0)]) for rank in range(4)],
        [(0, 1000, 8, [(2, 77)]), (3, 50, 3, [(1, 900)])],
    ],
)
def test_what_is_no_collective_fails(moves):
    assert "wrong-result" in judge(unstated(4, moves))[1]


def test_nothing_fits():
    with_collective = infer_collective(
        unstated(4, [(0, 1000, 8, [(2, 77)]), (3, 50, 3, [(1, 900)])]), Claim()
    )
    (finding,) = with_collective.findings
    assert "not that of any collective" in finding.message and "input[77:85]" in finding.message


def test_a_deadlock_does_not_hide_the_collective():
    schedule = unstated(3, moves_of("all_gather", [8] * 3))
    plan = schedule.cases[0].plan
    draft = Draft.without_tasks(plan)
    tasks = list(plan)
    for task in tasks[6:12] + tasks[:6] + tasks[12:]:
        draft.add_task(task)
    collective, kinds, _ = judge(replace(schedule, cases=(Case(draft.build()),)))
    assert (collective.name, collective.chunks, kinds) == ("all_gather", 8, {"deadlock"})


def test_the_root_of_a_broadcast_is_checked_too():
    moves = moves_of("broadcast", [8] * 3, 1)
    assert judge(unstated(3, [*moves, (1, 0, 8, [(1, 0)])]))[1] == set()
    assert judge(unstated(3, [*moves, (1, 0, 4, [(1, 4)])]))[1] == {"wrong-result"}


def test_claims_override_and_the_rest_is_inferred():
    reduce = unstated(2, moves_of("reduce", [8, 8], 1))
    assert judge(reduce, collective="reduce")[1] == set()
    assert judge(reduce, collective="all_reduce")[1] == {"wrong-result"}
    assert judge(reduce, block_bytes=16)[1] == {"wrong-result"}
    assert judge(reduce, collective="reduce", root=0)[1] == {"wrong-result"}
    assert "as stated" in judge(reduce, collective="reduce", root=1, block_bytes=8)[2]


def test_the_user_overrides_the_file():
    plain = unstated(2, moves_of("reduce", [8, 8], 1))
    stated = Schedule(plain.cases, 1, is_unstated=True, stated=Claim("all_reduce", None, 16))
    assert judge(stated)[0].chunks == 16
    assert judge(stated, block_bytes=8)[0].name == "all_reduce"
    assert judge(stated, collective="reduce")[1] == set()


@pytest.mark.parametrize(
    "claim",
    [
        {"collective": "sum"},
        {"root": 2},
        {"collective": "all_reduce", "root": 0},
        {"block_bytes": 1 << 70},
    ],
)
def test_impossible_claims(claim):
    assert judge(unstated(2, moves_of("all_reduce", [8, 8])), **claim)[1] == {"malformed"}


def test_signals_alone_are_a_barrier():
    collective, kinds, _ = judge(unstated(3, []))
    assert (collective.name, kinds) == ("barrier", set())


def test_a_stated_schedule_is_left_alone():
    stated = replace(unstated(2, moves_of("all_reduce", [8, 8])), is_unstated=False)
    assert infer_collective(stated, Claim("gather", 0, 4)) is stated
