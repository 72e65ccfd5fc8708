"""The ranks of a host do each piece of planning once, whatever becomes of the one that does it."""

import os
import resource
import signal
import time
from multiprocessing import get_context

import pytest

from plait import PlanError
from plait._runtime.planning import store as stores
from plait._runtime.planning import turns
from plait._runtime.planning.store import PlanStore
from plait._system import memfd_create

FORK = get_context("fork")
PARTS = [(part, bytes([part]) * 5000) for part in range(4)]


@pytest.fixture
def fd():
    fd = memfd_create("test")
    yield fd
    os.close(fd)


@pytest.fixture
def store(fd):
    return PlanStore(fd)


@pytest.fixture
def start():
    started = []

    def start(function, *arguments):
        started.append(FORK.Process(target=function, args=arguments))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.join()


def not_again():
    raise AssertionError("the work was done twice")


def fetch_in_ranks(start, store, make):
    """Ranks 1 to 3 each fetch their part. Gives how many of them did the work."""
    results, workers = FORK.SimpleQueue(), FORK.Value("i", 0)

    def counted():
        with workers.get_lock():
            workers.value += 1
        return make()

    for part in (1, 2, 3):
        start(lambda part: results.put((part, store.fetch("key", part, counted))), part)
    assert sorted(results.get() for _ in range(3)) == PARTS[1:]
    return workers.value


def test_a_rank_that_works_for_longer_than_the_patience_is_waited_for(store, start, monkeypatch):
    monkeypatch.setattr(turns, "PULSE_SECONDS", 0.01)
    monkeypatch.setattr(turns, "PATIENCE_SECONDS", 0.5)

    def make():
        for _ in range(80):
            time.sleep(0.01)
        return PARTS

    assert fetch_in_ranks(start, store, make) == 1


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP", "SIGINT", "asleep"])
def test_one_rank_takes_over_from_one_that_does_not_finish(store, start, monkeypatch, fate):
    # Only a rank that keeps its lock needs the others' patience.
    monkeypatch.setattr(turns, "PATIENCE_SECONDS", 0.3 if fate in ("SIGSTOP", "asleep") else 1e9)
    monkeypatch.setattr(turns, "LONGEST_TURN_SECONDS", 1e9)
    halfway = FORK.Semaphore(0)

    def unfinished():
        yield PARTS[0]
        halfway.release()
        if fate != "asleep":
            time.sleep(0.1)
            os.kill(os.getpid(), getattr(signal, fate))
        time.sleep(1000)

    def first():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            store.fetch("key", 0, unfinished)
        time.sleep(1000)

    start(first)
    halfway.acquire()
    assert fetch_in_ranks(start, store, lambda: PARTS) == 1
    assert store.fetch("key", 0, not_again) == PARTS[0][1]


def test_other_work_does_not_wait(store):
    def make():
        yield 0, store.fetch("other", 1, lambda: PARTS)

    assert store.fetch("key", 0, make) == PARTS[1][1]


def test_a_part_that_is_not_whole_is_made_again(store, fd):
    store.fetch("key", 0, lambda: PARTS)
    os.ftruncate(fd, os.fstat(fd).st_size - 1)
    assert store.fetch("key", 2, not_again) == PARTS[2][1]
    assert store.fetch("key", 3, lambda: PARTS) == PARTS[3][1]


def test_entries_displace_each_other_and_are_never_confused(store, fd, monkeypatch):
    monkeypatch.setattr(stores, "BUCKETS", 1)
    for number in [*range(40), *range(40)]:
        parts = [(part, b"%d %d" % (number, part)) for part in range(1 + number % 3)]
        assert store.fetch(number, len(parts) - 1, parts.copy) == parts[-1][1]
    assert os.fstat(fd).st_size < (stores.WAYS + 1) * stores.SLOT_BYTES


def test_work_that_fails_leaves_nothing_and_is_not_queued_for(store, start):
    together = FORK.Barrier(3)

    def refused():
        raise PlanError("refused")

    def make():
        together.wait(60)
        return PARTS

    with pytest.raises(PlanError, match="refused"):
        store.fetch("key", 0, refused)
    assert fetch_in_ranks(start, store, make) == 3


def test_ranks_plan_alone_if_the_store_cannot_grow(store, start):
    def make():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        return PARTS

    assert fetch_in_ranks(start, store, make) == 3
