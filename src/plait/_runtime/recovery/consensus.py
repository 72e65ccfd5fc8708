"""One agreement among a communicator's ranks, as one rank's state machine. It does no I/O.

This is Paxos, with a leader's rank as its ballot. Each rank follows the lowest rank that it has not
lost, and never returns to a lower one.

1. Each rank *reports* to its leader: its contribution, and the proposal that it last accepted.
2. The leader *proposes* the reported proposal of the highest leader, or else the contributions.
3. When all have *accepted* that, it is *decided*.

A rank is lost if it is *dead*, which is certain, or *silent*, which may be a mistake. The leader
waits for no lost rank, but each phase needs a quorum: a majority, or all that are not dead. Two
quorums share a rank unless all of the first have died, so the living never hold two decisions.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

Message = dict[str, Any]
Decision = list[list[Any]]  # its members in order, each as [rank, contribution]


class Report(NamedTuple):
    contribution: Any = None  # None until the rank's program has come to this agreement
    accepted: tuple[int, Decision] | None = None  # with the leader that proposed it


class Consensus:
    """It ends with a `decision`, or with `has_failed` if this rank is in no quorum."""

    def __init__(self, rank: int, size: int, send: Callable[[int, Message], None]) -> None:
        self.rank, self.size, self._carry = rank, size, send
        self.dead: set[int] = set()
        self.silent: set[int] = set()
        self.leader = 0
        self.decision: Decision | None = None
        self.has_failed = False
        self._own = Report()
        self._reported: tuple[int, bool] | None = None  # to whom, and whether with a contribution
        # The leader's.
        self._reports: dict[int, Report] = {}
        self._proposal: Decision | None = None
        self._acceptors = {rank}
        self._has_asked = self._was_refused = self._is_overdue = False

    @property
    def is_over(self) -> bool:
        return self.decision is not None or self.has_failed

    @property
    def has_contributions(self) -> bool:
        return bool(self._contributors())

    def awaited(self) -> list[int]:
        """The ranks whose silence matters: a follower's possible leaders, or those of a leader."""
        return sorted(rank for rank in self._present() if rank < self.rank or self._leads())

    def late(self) -> set[int]:
        """Those whose contribution the leader lacks."""
        return self._present() - self._contributors() if self._leads() else set()

    def contribute(self, contribution: Any) -> None:
        self._own = self._own._replace(contribution=contribution)
        self.advance()

    def lose(self, dead: Iterable[int] = (), silent: Iterable[int] = ()) -> None:
        """Call `advance` or `receive` afterwards."""
        self.dead.update(dead)
        self.silent.update(silent)
        self.silent.discard(self.rank)

    def expire(self) -> None:
        """Wait for no more contributions."""
        self._is_overdue = True
        self.advance()

    def receive(self, sender: int, message: Message) -> None:
        kind = message["kind"]
        if self.decision is not None:
            if kind in ("ask", "report", "propose"):
                self._send(sender, self._announcement())
        elif not self.has_failed:
            self.dead.update(set(message["dead"]) - {self.rank})
            self._follow_lowest()
            if sender not in self.dead:
                self._handle(sender, kind, message)
            self.advance()

    def _handle(self, sender: int, kind: str, message: Message) -> None:
        if kind == "decide":
            # From a former leader it is stale: the present one may have chosen without it.
            if sender == self.leader or self._leads():
                self.lose(silent=message["silent"])
                self._decide(message["decision"])
        elif kind in ("ask", "propose") and sender in self.silent:
            self._send(sender, {"kind": "refuse"})
        elif sender in self.silent:
            pass
        elif kind == "ask":
            self.silent.update(range(sender))
        elif kind == "report":
            self.silent.update(range(self.rank))
            if self._reports.get(sender, Report()).contribution is None:
                self._reports[sender] = Report(*message["report"])
        elif kind == "propose":
            self._own = self._own._replace(accepted=(sender, message["proposal"]))
            self._send(sender, {"kind": "accept"})
        elif kind == "accept":
            self._acceptors.add(sender)
        elif kind == "refuse":
            self.silent.add(sender)
            self._was_refused = True
        elif kind == "fail":
            self.has_failed = True

    def advance(self) -> None:
        if self.is_over:
            return
        self._follow_lowest()
        if not self._leads():
            if self._reported != (news := (self.leader, self._own.contribution is not None)):
                self._reported = news
                self._send(self.leader, {"kind": "report", "report": self._own})
            return
        if not self._has_asked:
            self._has_asked = True
            self._tell(self._present() - self._reports.keys(), {"kind": "ask"})
        self._reports[self.rank] = self._own
        if self._proposal is None and self._present() <= self._reports.keys():
            self._propose()
        if self._proposal is not None and self._present() <= self._acceptors:
            if self._is_quorum(self._acceptors):
                self._decide(self._proposal)
            else:
                self._fail(self._present())

    def _propose(self) -> None:
        present, contributors = self._present(), self._contributors()
        accepted = [report.accepted for report in self._reports.values() if report.accepted]
        if not self._is_quorum(present):
            return self._fail(present)
        if accepted:
            proposal = max(accepted, key=lambda each: each[0])[1]
        elif contributors != present and not self._is_overdue:
            return None
        elif self._is_quorum(contributors):
            proposal = [[rank, self._reports[rank].contribution] for rank in sorted(contributors)]
        else:  # The late ranks may yet be a quorum.
            self._is_overdue = False
            self._fail(contributors)
            return self.advance() if contributors else None
        self._proposal, self._own = proposal, self._own._replace(accepted=(self.rank, proposal))
        return self._tell(present, {"kind": "propose", "proposal": proposal})

    def _decide(self, decision: Decision) -> None:
        self.decision = decision
        if self._leads():
            self._tell(set(range(self.size)) - self.dead, self._announcement())

    def _fail(self, ranks: set[int]) -> None:
        if not self._was_refused:  # else a later leader may need them
            self._tell(ranks, {"kind": "fail"})
        self.has_failed = self.rank in ranks
        self.lose(silent=ranks)

    def _announcement(self) -> Message:
        silent = sorted(self.silent - self.dead)
        return {"kind": "decide", "decision": self.decision, "silent": silent}

    def _tell(self, ranks: set[int], message: Message) -> None:
        for rank in sorted(ranks - {self.rank}):
            self._send(rank, message)

    def _send(self, rank: int, message: Message) -> None:
        self._carry(rank, {**message, "dead": sorted(self.dead)})

    def _follow_lowest(self) -> None:
        while self.leader in self.dead or self.leader in self.silent:
            self.leader += 1

    def _leads(self) -> bool:
        return self.leader == self.rank

    def _present(self) -> set[int]:
        return set(range(self.size)) - self.dead - self.silent

    def _contributors(self) -> set[int]:
        reports = self._reports.items()
        return {rank for rank, it in reports if it.contribution is not None} & self._present()

    def _is_quorum(self, ranks: Collection[int]) -> bool:
        return 2 * len(ranks) > self.size or len(self.dead.union(ranks)) == self.size
