"""A communicator's series of agreements, and who is still in it."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from plait._runtime.net import clock
from plait._runtime.net.connection import ControlMessage
from plait._runtime.net.reactor import sleep
from plait._runtime.recovery.agent import Agent
from plait._runtime.recovery.consensus import Consensus, Decision, Message
from plait._runtime.settings import Patience
from plait._util.text import name_ranks
from plait.errors import PeerLostError, PlaitError

KEPT_AGREEMENTS = 64
PING_SECONDS = 0.25


class Agreement:
    """One that this rank's program waits for."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.is_over = threading.Event()
        self.decision: Decision | None = None  # None if this rank is out
        self.late: set[int] = set()  # as far as this rank knows


class Membership:
    """Its agreements are numbered, since all ranks come to them in the same order."""

    def __init__(self, agent: Agent, name: str, world_ranks: Sequence[int]) -> None:
        self.agent, self._name, self._world_ranks = agent, name, world_ranks
        self._rank = world_ranks.index(agent.rank)
        self._timeout: Callable[[], float] = lambda: agent.timeout
        self.dead: set[int] = set()  # or gone from this communicator for good
        self.given_up: set[int] = set()  # left out of a decision
        self.exclusion: PlaitError | None = None  # why this rank may not go on
        self.count = 0
        self._is_closed = False
        self._contributions: dict[int, Any] = {}
        # These belong to the agent's thread.
        self._running: dict[int, Consensus] = {}
        self._awaited: dict[int, Agreement] = {}
        self._on_death: Callable[[], object] | None = None
        agent.recipients[name] = self

    def open(self, timeout: Callable[[], float], on_death: Callable[[], object]) -> None:
        self._timeout, self._on_death = timeout, on_death
        self.agent.open()

    def close(self) -> None:
        """The others then count this rank as dead, in the agreements that it has not decided."""
        timeout = self._timeout()
        self._is_closed, self._timeout, self._on_death = True, lambda: timeout, None
        self.agent.close()

    @cached_property
    def _ranks(self) -> dict[int, int]:
        return {world_rank: rank for rank, world_rank in enumerate(self._world_ranks)}

    def record(self, contribution: Any) -> None:
        """Of an agreement that this rank has finished by other means. Others may not have."""
        number = self._next_number()
        self._contributions[number] = contribution
        if number in self._running:
            self.agent.thread.call(partial(self._contribute, number, contribution))

    def begin(self, contribution: Any) -> Agreement:
        agreement = Agreement(self._next_number())

        def begin() -> None:
            self._awaited[agreement.number] = agreement
            self._contribute(agreement.number, contribution)

        if len(self._world_ranks) > 1:
            self.agent.thread.call(begin)
        else:
            agreement.decision = [[0, contribution]]
            agreement.is_over.set()
        return agreement

    def _next_number(self) -> int:
        self.count += 1
        self._contributions.pop(self.count - KEPT_AGREEMENTS, None)
        return self.count

    def _contribute(self, number: int, contribution: Any) -> None:
        if not self.exclusion:
            self._consensus(number).contribute(contribution)
        self._settle()

    def receive(self, sender: int, message: ControlMessage) -> None:
        sender, kind, number = self._ranks[sender], message["kind"], message.get("number", 0)
        self._learn(sender, message)
        known = self._running.get(number)
        if kind in ("left", "pong"):
            pass
        elif known and known.decision is not None:
            known.receive(sender, {"kind": "ask"} if kind == "ping" else message)
        elif self._is_closed or self.exclusion or number <= self.count - KEPT_AGREEMENTS:
            self._send(number, sender, {"kind": "left"})
        elif kind == "ping" or sender in self.given_up:
            self._send(0, sender, {"kind": "pong"})
        else:
            self._consensus(number).receive(sender, message)
        self._settle()

    def _learn(self, sender: int, message: ControlMessage) -> None:
        if self._rank in message.get("given_up", ()):
            self._exclude_as_given_up()
        dead = {*message.get("dead", ()), *([sender] if message["kind"] == "left" else ())}
        given_up = set(message.get("given_up", ()))
        if not (dead <= self.dead and given_up <= self.given_up):
            self.dead |= dead - {self._rank}
            self.given_up |= given_up
            self._pass_on_losses()

    def lose(self, peer: int, is_dead: bool) -> None:
        if (rank := self._ranks.get(peer)) is None:
            return
        if is_dead:
            self.dead.add(rank)
            if on_death := self._on_death:
                on_death()
        self._pass_on_losses(rank)
        self._settle()

    def _pass_on_losses(self, *silent: int) -> None:
        for consensus in list(self._running.values()):
            if not (consensus.is_over or self.exclusion or self._is_closed):
                consensus.lose(self.dead, self.given_up.union(silent))
                consensus.advance()

    def _consensus(self, number: int) -> Consensus:
        if number not in self._running:
            self.dead.update(self._ranks[peer] for peer in self.agent.dead if peer in self._ranks)
            consensus = Consensus(self._rank, len(self._ranks), partial(self._send, number))
            consensus.lose(self.dead, self.given_up)
            self._running[number] = consensus
            self._running.pop(number - KEPT_AGREEMENTS, None)
            # Read after it is listed, as `record` does the two in the other order.
            if (contribution := self._contributions.get(number)) is not None:
                consensus.contribute(contribution)
            self.agent.spawn(self._supervise(number, consensus))
        return self._running[number]

    def _send(self, number: int, rank: int, message: Message) -> None:
        message = {"to": self._name, "number": number, "given_up": sorted(self.given_up), **message}
        subject = self._name, number, message["kind"] == "ping"
        self.agent.send(self._world_ranks[rank], subject, message)

    async def _supervise(self, number: int, consensus: Consensus) -> None:
        """Give up the ranks that do not answer, and those that are later than the user allows."""
        began, reach = clock.now(), 1
        pinged_since: dict[int, float] = {}
        while True:
            await sleep(min(PING_SECONDS, self._timeout() / 4))
            if consensus.is_over or self.exclusion or self._is_closed:
                return
            now, timeout, leads = clock.now(), self._timeout(), consensus.leader == self._rank
            silent = []
            # A follower looks ever further for a leader, so that it waits once for a whole host.
            for rank in consensus.awaited()[: None if leads else reach]:
                if rank == self._rank:
                    continue
                heard_at = self.agent.heard_at.get(self._world_ranks[rank], 0.0)
                if now - max(heard_at, pinged_since.setdefault(rank, now)) > timeout:
                    silent.append(rank)
                self._send(number, rank, {"kind": "ping"})
                if not leads and now - heard_at < 2 * PING_SECONDS:
                    break
            else:
                reach = min(2 * reach, consensus.size)
            consensus.lose(silent=silent)
            consensus.advance()
            if isinstance(timeout, Patience) or not consensus.has_contributions:
                began = now
            elif now - began > timeout:
                began = now
                consensus.expire()
            if agreement := self._awaited.get(number):
                agreement.late = consensus.late()
            self._settle()

    def _settle(self) -> None:
        """Draw the consequences of the agreements that have ended."""
        for consensus in self._running.values():
            if consensus.has_failed:
                self._exclude_as_minority(consensus)
            elif consensus.decision is not None:
                if len(consensus.decision) < consensus.size:
                    members = (rank for rank, _ in consensus.decision)
                    self.given_up |= set(range(consensus.size)).difference(members)
                if (consensus.silent | self.given_up) - self.dead - consensus.dead:
                    self.agent.kept.add(self)
        if self._rank in self.given_up:
            self._exclude_as_given_up()
        for number in list(self._awaited):
            if self.exclusion or self._running[number].is_over:
                agreement = self._awaited.pop(number)
                agreement.decision = None if self.exclusion else self._running[number].decision
                agreement.is_over.set()

    def _exclude_as_given_up(self) -> None:
        self.exclusion = self.exclusion or PeerLostError(
            f"the other ranks have given up rank {self._rank}, and go on without it",
            ranks=[self._rank],
        )

    def _exclude_as_minority(self, consensus: Consensus) -> None:
        missing = (consensus.silent | consensus.late()) - consensus.dead
        who = name_ranks(missing) if missing else "other ranks"
        self.exclusion = self.exclusion or PeerLostError(
            f"rank {self._rank} cannot go on: {who} did not answer and may still be running, "
            f"and the rest are no majority of the {consensus.size} ranks",
            ranks=missing,
        )
