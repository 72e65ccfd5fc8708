"""The arena planner, against brute force and on packings that are known to exist."""

import csv
import itertools
import random
import signal

import pytest

from plait.errors import ArgumentError, PlanError
from plait.graph.arena import Buffer, place, require_valid

# Four bytes are alive at any time, yet they need five.
GAPPED = [
    Buffer(*each)
    for each in [
        (0, 1, 2),
        (0, 2, 2),
        (1, 3, 1),
        (1, 4, 1),
        (2, 3, 1),
        (2, 4, 1),
        (3, 5, 2),
        (4, 5, 2),
    ]
]


def meet(one, other):
    return max(one.lower, other.lower) < min(one.upper, other.upper)


def collide(buffers, offsets):
    return any(
        meet(one, other) and max(at, there) < min(at + one.size, there + other.size)
        for (one, at), (other, there) in itertools.combinations(
            zip(buffers, offsets, strict=True), 2
        )
    )


def fits(buffers, capacity, placed=()):
    """Tries every offset for every buffer."""
    if len(placed) == len(buffers):
        return True
    new = buffers[len(placed)]
    taken = [
        (at, at + old.size) for old, at in zip(buffers, placed, strict=False) if meet(old, new)
    ]
    return any(
        fits(buffers, capacity, (*placed, at))
        for at in range(0, capacity - new.size + 1, new.alignment)
        if all(at + new.size <= start or end <= at for start, end in taken)
    )


def crowded(rng, times, height, alignments):
    """Equally full at all times, so that the lower bound is hard or impossible to reach."""
    buffers = []
    for time in range(times):
        while free := height - sum(each.size for each in buffers if each.upper > time):
            size = rng.randint(1, min(free, height // 2 + 1))
            buffers.append(Buffer(time, time + rng.randint(1, 3), size, rng.choice(alignments)))
    return buffers


def perfect_packing(rng, times, height):
    """Tiles a rectangle, so `height` is both the lower bound and in reach."""
    floors, buffers = [0] * times, []
    while (floor := min(floors)) < height:
        lower = upper = floors.index(floor)
        limit = min(times, lower + rng.randint(1, times // 3))
        size = min(height - floor, rng.randint(1, height // 4))
        while upper < limit and floors[upper] == floor:
            floors[upper] += size
            upper += 1
        buffers.append(Buffer(lower, upper, size))
    return buffers


def checked(buffers, capacity=None, alignment=1, **options):
    placement = place(buffers, capacity, alignment, **options)
    require_valid(buffers, placement.offsets, placement.top, alignment)
    return placement


@pytest.mark.parametrize("alignments", [[1], [2], [1, 1, 1, 2, 3], [2, 2, 4]])
def test_the_top_is_the_minimum_that_brute_force_finds(alignments):
    rng, searched = random.Random(0), 0
    for _ in range(40):
        buffers = crowded(rng, rng.randint(3, 6), rng.randint(4, 6), alignments)[:10]
        best = checked(buffers)
        assert best.proved and not collide(buffers, best.offsets)
        assert not fits(buffers, best.top - 1)
        assert checked(buffers, best.top).top == best.top
        missed = checked(buffers, best.top - 1)
        assert missed.proved and missed.top == best.top
        searched += best.steps > 0
    assert searched


def test_the_lower_bound_can_be_out_of_reach():
    placement = checked(GAPPED)
    assert (placement.lower_bound, placement.top, placement.proved) == (4, 5, True)
    assert not fits(GAPPED, 4)


@pytest.mark.parametrize("seed", range(12))
def test_perfect_packings_are_found_again(seed):
    buffers = perfect_packing(random.Random(seed), 24, 100)
    assert checked(buffers, 100).top == 100


def test_order_scale_and_the_times_themselves_do_not_matter():
    rng = random.Random(1)
    buffers = perfect_packing(rng, 24, 100)
    first = checked(buffers)
    assert first.steps > 0
    shuffled = rng.sample(buffers, len(buffers))
    again = checked(shuffled)
    assert sorted(zip(shuffled, again.offsets, strict=True)) == sorted(
        zip(buffers, first.offsets, strict=True)
    )
    huge = [Buffer(a - 10**30, b - 10**30, size * 10**25) for a, b, size, _ in buffers]
    assert checked(huge).top == first.top * 10**25


def test_a_spent_budget_is_no_proof():
    buffers = perfect_packing(random.Random(2), 200, 1000)
    placement = checked(buffers, 1000, budget=5000)
    assert placement.top > 1000 and not placement.proved
    assert 5000 <= placement.steps < 50_000


def test_greedy_alone_is_enough_for_a_chain_or_a_loose_capacity():
    chain = [Buffer(step, step + 2, 128) for step in range(3000)]
    chain += [Buffer(step, step + 1, 0) for step in range(3000)]
    assert checked(chain, alignment=128)[1:] == (256, 256, True, 0)
    assert checked(GAPPED, 100).steps == 0


def test_buffers_that_are_empty_or_never_alive_take_no_space():
    assert place([])[:3] == ([], 0, 0)
    assert checked([Buffer(0, 5, 0), Buffer(2, 2, 3), Buffer(0, 5, 4)])[:2] == ([0, 0, 0], 4)


def test_the_last_buffer_needs_no_padding():
    assert checked([Buffer(0, 1, 130), Buffer(0, 1, 128)], alignment=128)[:2] == ([128, 0], 258)


def test_a_signal_interrupts_the_search():
    buffers = crowded(random.Random(0), 300, 60, [1, 2, 3, 5])
    reports = []
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.15)
    try:
        with pytest.raises(KeyboardInterrupt):
            place(buffers, budget=10**9, progress=lambda steps, _: reports.append(steps))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert max(reports, default=0) < 5 * 10**8


@pytest.mark.parametrize(
    ("buffers", "options", "words"),
    [
        ([Buffer(2, 1, 1)], {}, "buffer 0"),
        ([Buffer(0, 1, 1), Buffer(0, 1, -1)], {}, "buffer 1"),
        ([Buffer(0, 1, 1), Buffer(0, 1, 1 << 62)], {}, "add up"),
        ([], {"alignment": 0}, "alignment"),
        ([], {"capacity": -1}, "capacity"),
        ([], {"budget": -1}, "budget"),
    ],
)
def test_nonsense_is_refused(buffers, options, words):
    with pytest.raises(ArgumentError, match=words):
        place(buffers, **options)


def test_the_check_agrees_with_comparing_every_pair():
    rng, verdicts = random.Random(0), set()
    for _ in range(2000):
        lowers = [rng.randrange(5) for _ in range(5)]
        buffers = [Buffer(lower, lower + rng.randrange(4), rng.randrange(4)) for lower in lowers]
        offsets = [rng.randrange(7) for _ in buffers]
        verdicts.add(is_bad := collide(buffers, offsets))
        if is_bad:
            with pytest.raises(PlanError, match="overlap"):
                require_valid(buffers, offsets, 9)
        else:
            require_valid(buffers, offsets, 9)
    assert verdicts == {False, True}


@pytest.mark.parametrize(
    ("offsets", "words"),
    [([2], "misaligned"), ([3], "misaligned"), ([-6], "leaves"), ([6], "leaves"), ([], "offsets")],
)
def test_the_check_finds_stray_buffers(offsets, words):
    with pytest.raises(PlanError, match=words):
        require_valid([Buffer(0, 1, 4, 3)], offsets, 9, 2)


@pytest.mark.parametrize("name", "ABCDEFGHIJK")
def test_the_hard_benchmarks_fit_shuffled_and_mirrored(corpus, name):
    with (corpus / "arena" / f"{name}.1048576.csv").open() as file:
        rows = list(csv.DictReader(file))
    buffers = [Buffer(int(row["lower"]), int(row["upper"]), int(row["size"])) for row in rows]
    random.Random(0).shuffle(buffers)
    for variant in (buffers, [Buffer(-each.upper, -each.lower, each.size) for each in buffers]):
        placement = checked(variant, 1 << 20)
        assert placement.top <= 1 << 20 and not collide(variant, placement.offsets)
