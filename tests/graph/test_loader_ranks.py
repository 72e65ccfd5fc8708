"""Loaders on several ranks: each good sample once, equally many batches, and no endless wait."""

import warnings
from itertools import product
from random import Random

import numpy as np
import pytest
from loader_data import BUG, CORRUPT, GOOD, listed, numbered, sample

import plait
from plait import graph as G
from plait.errors import MismatchError, PeerLostError
from plait.graph.loader import Loader
from plait.graph.loader.schedule import Schedule

pytestmark = pytest.mark.usefixtures("forked_ranks")


def test_every_schedule_covers_its_samples_and_reaches_every_rank():
    for ranks, size, drop_last in product(range(1, 6), range(1, 5), (False, True)):
        for count in range(ranks, 45):
            schedule = Schedule(count, size, ranks, False, 0, drop_last)
            steps = list(schedule.steps(0))
            shares = [schedule.share(step, rank) for step in steps for rank in range(ranks)]
            assert len(steps) == schedule.batches
            assert sorted(at for share in shares for at in share) == list(range(schedule.end))
            allowed = {size} if drop_last else range(1, max(size, 2) + 1)
            assert all(len(share) in allowed for share in shares)


def cases(ranks):
    random = Random(ranks)
    yield 8 * ranks, 2, set(range(1, 8 * ranks, ranks))  # all of rank 1's
    yield 4 * ranks, 2, set(range(2 * ranks + 1, 4 * ranks))  # all but one of the last step
    yield ranks, 4, {0}
    for _ in range(24):
        count, share = random.randrange(ranks, 26), random.choice([0, 0.1, 0.5, 0.8])
        yield count, random.randrange(1, 5), {at for at in range(count) if random.random() < share}


def run_cases(comm):
    results = []
    warnings.filterwarnings("ignore", "epoch 0 gives no batch")
    for count, size, bad in cases(comm.size):
        policy = "skip" if bad else "raise"
        loader = Loader(numbered(count, bad), sample, size, comm=comm, on_error=policy)
        batches, states = [], []
        for batch in loader:
            batches += listed([batch])
            states.append(loader.state_dict())
            assert comm.all_gather_object(states[-1]) == [states[-1]] * comm.size
        results.append((batches, len(loader), [each.sample for each in loader.skipped]))
        for taken, state in enumerate(states[:3], 1):
            loader.load_state_dict(state)
            assert listed(loader) == batches[taken:]
    return results


@pytest.mark.parametrize("ranks", [2, 3])
def test_each_good_sample_goes_to_one_rank_and_all_get_equally_many_batches(ranks):
    [draws] = map(dict, listed(Loader(numbered(26), sample, 26)))
    by_case = zip(*plait.spawn(run_cases, ranks), strict=True)
    for (count, size, bad), results in zip(cases(ranks), by_case, strict=True):
        by_rank, lengths, skipped = zip(*results, strict=True)
        good = [at for at in range(count) if at not in bad]
        good = good if len(good) >= ranks else []
        batches = [batch for each in by_rank for batch in each]
        assert sorted(pair for batch in batches for pair in batch) == [
            (at, draws[at]) for at in good
        ]
        assert all(1 <= len(batch) <= max(size, 2) for batch in batches)
        [number] = set(map(len, by_rank))
        assert number <= lengths[0] if bad else number == lengths[0]
        assert all(sorted(each + good) == list(range(count)) for each in skipped)


def test_a_state_resumes_on_another_number_of_ranks():
    loader = Loader(numbered(30), sample, 5, shuffle=True)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()

    def rest(comm):
        resumed = Loader(numbered(30), sample, 2, shuffle=True, comm=comm)
        resumed.load_state_dict(state)
        return listed(resumed)

    by_rank = plait.spawn(rest, 3)
    assert len(set(map(len, by_rank))) == 1
    pairs = [pair for each in by_rank for batch in each for pair in batch]
    assert sorted(pairs) == sorted(pair for batch in listed(batches) for pair in batch)


def test_a_failure_reaches_every_rank_and_names_the_file(tmp_path):
    (tmp_path / "corrupt.jpg").write_bytes(CORRUPT)
    (tmp_path / "bug.jpg").write_bytes(BUG)

    def run(comm):
        for name, kinds in (
            ("corrupt", [G.InputError] * 2),
            ("bug", [G.GraphError, ZeroDivisionError]),
        ):
            data = [*numbered(5), (tmp_path / f"{name}.jpg", 5), (GOOD, 6)]
            batches = iter(Loader(data, sample, 2, comm=comm))
            next(batches)
            with pytest.raises(kinds[comm.rank], match=rf"{name}.jpg \(sample 5\)"):
                next(batches)
        return comm.all_reduce(1)

    assert plait.spawn(run, 2) == [2, 2]


def test_ranks_that_disagree_get_an_error():
    def run(comm):
        with pytest.raises(MismatchError, match="seed is 0 on rank 0, but 1 on rank 1"):
            Loader(numbered(4), sample, seed=comm.rank, comm=comm)
        with pytest.raises(G.GraphError, match="threads is 0"):
            Loader(numbered(4), sample, threads=comm.rank, comm=comm)
        with pytest.raises(G.GraphError, match="length of data is 1, but there are 2 ranks"):
            Loader(numbered(1), sample, comm=comm)
        loader = Loader(numbered(4), sample, comm=comm)
        loader.set_epoch(comm.rank)
        with pytest.raises(MismatchError, match="rank 1 is at position 0 of epoch 1"):
            list(loader)
        if comm.rank:
            loader.close()
        else:
            with pytest.raises(PeerLostError):
                list(loader)
        return comm.all_reduce(1)

    assert plait.spawn(run, 2) == [2, 2]


def test_the_loaders_calls_never_pair_with_the_programs():
    def run(comm):
        batches, totals = iter(Loader(numbered(12), sample, 2, comm=comm, on_error="skip")), []
        for _ in range(3):
            if comm.rank:
                next(batches)
            work = comm.all_reduce(np.ones(1), async_op=True)
            if not comm.rank:
                next(batches)
            totals += work.wait().tolist()
        return totals

    assert plait.spawn(run, 2) == [[2, 2, 2]] * 2
