"""The agreement's state machine, through every order of small runs and random orders of long ones.

A run has crashes, which the others notice at any later time, and suspicions, which may be wrong.
"""

import copy
import random
from functools import partial

import pytest

from plait._runtime.recovery.consensus import Consensus


class Run:
    def __init__(self, size, crashes, suspicions, kind=Consensus):
        self.size, self.crashes, self.suspicions = size, crashes, suspicions
        self.has_suspected = False
        self.ranks = [kind(rank, size, None) for rank in range(size)]
        self.uncalled, self.crashed = frozenset(range(size)), frozenset()
        self.links = {}

    def gone(self):
        """A rank without a quorum tells whoever asks that it has left."""
        return self.crashed | {each.rank for each in self.ranks if each.has_failed}

    def steps(self):
        """Those that must happen in the end, and those that may."""
        gone, due, faults = self.gone(), [], []
        for each in self.ranks:
            rank = each.rank
            if rank in gone:
                continue
            due += [("deliver", rank, sender) for sender, to in self.links if to == rank]
            faults += [("crash", rank, None)] * bool(self.crashes)
            if each.is_over:
                continue
            due += [("call", rank, None)] * (rank in self.uncalled)
            due += [("notice", rank, peer) for peer in gone - each.dead]
            if self.suspicions:
                faults += [("suspect", rank, peer) for peer in each.awaited() if peer != rank]
                faults += [("expire", rank, None)] * bool(each.has_contributions and each.late())
        return due, faults

    def after(self, step):
        what, rank, peer = step
        run = copy.copy(self)
        run.ranks, run.links = list(self.ranks), dict(self.links)
        own = run.ranks[rank] = copy.copy(self.ranks[rank])
        for name, value in vars(own).items():
            if isinstance(value, set | dict):
                setattr(own, name, value.copy())
        own._carry = partial(run.send, rank)
        if what == "call":
            run.uncalled -= {rank}
            own.contribute(f"of {rank}")
        elif what == "deliver":
            message, *rest = run.links.pop((peer, rank))
            run.links |= {(peer, rank): tuple(rest)} if rest else {}
            own.receive(peer, message)
        elif what == "crash":
            run.crashes, run.crashed = run.crashes - 1, run.crashed | {rank}
            run.links = {ends: queue for ends, queue in run.links.items() if ends[1] != rank}
        elif what == "notice":
            own.lose(dead=[peer])
            own.advance()
        else:
            run.suspicions, run.has_suspected = run.suspicions - 1, True
            own.lose(silent=[peer] * (what == "suspect"))
            own.advance() if what == "suspect" else own.expire()
        own._carry = None
        own.key = repr([sorted(it) if isinstance(it, set) else it for it in self.fields(own)])
        return run

    @staticmethod
    def fields(consensus):
        state = {**vars(consensus), "key": None}
        return {**state, "_reports": sorted(consensus._reports.items())}.values()

    def send(self, sender, to, message):
        if to not in self.crashed:
            self.links[sender, to] = (*self.links.get((sender, to), ()), message)

    def key(self):
        ranks = tuple(
            repr(each.decision) if each.rank in self.crashed else getattr(each, "key", "")
            for each in self.ranks
        )
        links = repr(sorted(self.links.items()))
        return ranks, links, self.crashed, self.uncalled, self.crashes, self.suspicions

    def check(self, has_ended):
        gone = self.gone()
        # A rank may act on a decision and then die, which matters only if none was suspected.
        deciders = [each for each in self.ranks if each.decision is not None]
        counted = [each for each in deciders if each.rank not in gone or not self.has_suspected]
        assert len({repr(each.decision) for each in counted}) <= 1, "two decisions"
        for each in deciders:
            members = {rank for rank, _ in each.decision}
            assert each.decision == [[rank, f"of {rank}"] for rank in sorted(members)]
            assert not members & self.uncalled
            assert 2 * len(members) > self.size or len(members | gone) == self.size, "no quorum"
            assert self.has_suspected or len(members | gone) == self.size, "a survivor is missing"
        assert self.has_suspected or gone == self.crashed, "a failure without a suspicion"
        if has_ended:
            assert all(each.is_over or each.rank in gone for each in self.ranks), "a hang"


def explore(run):
    """Returns the members of each decision that was reached."""
    stack, seen, outcomes = [run], set(), set()
    while stack:
        run = stack.pop()
        due, faults = run.steps()
        run.check(not due)
        outcomes |= {tuple(it[0] for it in each.decision or ()) for each in run.ranks}
        for successor in map(run.after, due + faults):
            if (key := successor.key()) not in seen:
                seen.add(key)
                stack.append(successor)
    return outcomes - {()}


def wander(run, rng):
    fault_rate = rng.choice([0.03, 0.1, 0.3])
    while True:
        due, faults = run.steps()
        run.check(not due)
        if not due:
            return
        run = run.after(rng.choice(faults if faults and rng.random() < fault_rate else due))


PAIRS = {(0, 1), (0, 2), (1, 2)}


@pytest.mark.parametrize(
    ("size", "crashes", "suspicions", "outcomes"),
    [
        (2, 1, 2, {(0, 1), (0,), (1,)}),
        (3, 2, 0, {(0, 1, 2), *PAIRS, (0,), (1,), (2,)}),
        (3, 0, 1, {(0, 1, 2), *PAIRS}),
    ],
)
def test_every_order(size, crashes, suspicions, outcomes):
    assert explore(Run(size, crashes, suspicions)) == outcomes


def random_runs(count, kind=Consensus):
    for seed in range(count):
        rng = random.Random(seed)
        size = rng.randint(3, 6)
        wander(Run(size, rng.randrange(size), rng.choice([0, 1, 2, 4, 12]), kind), rng)


def test_random_orders():
    random_runs(3000)


class WithoutQuorum(Consensus):
    def _is_quorum(self, ranks):
        return bool(ranks)


class Forgetful(Consensus):
    def _propose(self):
        self._reports = {rank: it._replace(accepted=None) for rank, it in self._reports.items()}
        super()._propose()


@pytest.mark.parametrize(
    ("kind", "finding"), [(WithoutQuorum, "no quorum"), (Forgetful, "two decisions")]
)
def test_a_broken_protocol_is_found(kind, finding):
    with pytest.raises(AssertionError, match=finding):
        random_runs(3000, kind)
