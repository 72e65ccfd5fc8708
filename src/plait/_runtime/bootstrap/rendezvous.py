"""The rendezvous: ranks connect to a leader, which hears from all and then answers all."""

import math
import os
import socket
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, Protocol

from plait import _core, errors
from plait._runtime.net import clock
from plait._runtime.net.connection import Connection, ControlMessage, admit
from plait._runtime.net.reactor import READABLE, Reactor, ready
from plait._runtime.net.stream import MAX_FDS
from plait._util.descriptors import SHORTAGES, ShortageError, naming_shortage
from plait._util.text import contrast, name_ranks, outside_majority
from plait.errors import MismatchError, PeerLostError, PlaitError, StallError

# What the leader's last answer may take, after the deadline.
ANSWER_SECONDS = 1.0
LOOK_SECONDS = 0.02
WARNING_SECONDS = 3.0
# The leader first asks after missing ranks when it has waited this long, and then ever more rarely.
ASK_SECONDS, LONGEST_ASK_SECONDS = 0.1, 2.0


class Payload(NamedTuple):
    """A message of a rendezvous, with the descriptors that go with it."""

    message: ControlMessage
    fds: Sequence[int] = ()


Decide = Callable[[list[Payload]], Payload]


class Locator(Protocol):
    """A way to find the leader of a rendezvous."""

    secret: bytes  # for TCP
    hint: str  # why a rank might not have come
    warning: str  # why no rank at all might come
    grace: float  # how long the leader stays after an error, so that latecomers hear the cause too

    def open(self) -> socket.socket | None:
        """The leader's Unix socket; None if another leader has it."""

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        """A TCP listener, at the moment when one turns out to be needed."""

    async def reach(self, waited: float, deadline: float) -> Connection | None:
        """One attempt to connect to the leader."""

    def departed(self, ranks: Collection[int]) -> set[int]:
        """Those that are known never to come."""


def left_early(ranks: Collection[int]) -> PeerLostError:
    return PeerLostError(f"{name_ranks(ranks)} left during start-up", ranks=ranks)


def cut_link(rank: int, peer: int, cause: object) -> PeerLostError:
    ends = rank, peer
    return PeerLostError(f"the link between {name_ranks(ends)} was cut ({cause})", ranks=ends)


def _error_message(error: PlaitError) -> ControlMessage:
    return {"error": type(error).__name__, "message": str(error), "ranks": error.ranks}


class Rendezvous(ExitStack):
    """An exchange among ranks through a leader, as a context manager.

    Leaving the block closes its connections, and the descriptors that came through them.
    """

    def __init__(
        self,
        locator: Locator,
        rank: int,
        ranks: Sequence[int],
        timeout: float,
        agreed: dict[str, str],
    ) -> None:
        super().__init__()
        self._locator, self._rank, self._ranks, self._agreed = locator, rank, ranks, agreed
        self._within = f"within the timeout of {timeout:g} s"
        self._started = clock.now()
        self._deadline = self._started + timeout
        self._reactor = Reactor()
        self.callback(self._reactor.cancel_all)
        self._leader: Connection | None = None
        self._members: dict[Connection, ControlMessage] = {}
        self._lost: set[int] = set()
        self._shortage: ShortageError | None = None
        self._received: set[int] = set()
        self.callback(self._discard_all)

    def connections(self) -> dict[int, Connection]:
        """This rank's connections, by the rank at their other end."""
        if self._leader is not None:
            return {self._ranks[0]: self._leader}
        return {hello["rank"]: connection for connection, hello in self._members.items()}

    def exchange(self, own: Payload, decide: Decide) -> Payload:
        """Give the leader's `decide` all ranks' payloads in order, and all ranks its result.

        The descriptors that came with the previous result are closed first.
        """
        self._discard_all()
        with naming_shortage(f"rank {self._rank}"):
            return self._exchange(own, decide)

    def discard(self, fd: int) -> None:
        """Close a descriptor early, if it came from another rank."""
        if fd in self._received:
            self._received.remove(fd)
            os.close(fd)

    def _discard_all(self) -> None:
        while self._received:
            os.close(self._received.pop())

    def _payload(self, message: ControlMessage, connection: Connection) -> Payload:
        fds, connection.fds = connection.fds, []
        self._received.update(fds)
        return Payload(message, fds)

    def _exchange(self, own: Payload, decide: Decide) -> Payload:
        if len(self._ranks) == 1:
            return decide([own])
        if self._members:
            return self._lead(own, decide, lambda: self._reactor.run(self._receive_from_all()))
        if self._leader is None and self._rank == self._ranks[0]:
            listener = self._locator.open()
            if listener is not None:  # else the other leader will report us
                return self._lead(own, decide, lambda: self._gather(listener))
        return self._join(own)

    def _join(self, own: Payload) -> Payload:
        leader = f"rank {self._ranks[0]}"
        pause = 0.0002
        while self._leader is None:
            waited = clock.now() - self._started
            self._leader = self._reactor.run(self._locator.reach(waited, self._deadline))
            if self._leader is not None:
                self.callback(self._leader.close)
            elif self._locator.departed(self._ranks[:1]):
                raise left_early(self._ranks[:1])  # any others may have left only because it did
            elif clock.now() > self._deadline:
                raise StallError(
                    f"{leader} did not join {self._within}{self._locator.hint}",
                    ranks=self._ranks[:1],
                )
            else:
                time.sleep(pause := min(pause * 1.1, 0.05))
        try:
            return self._reactor.run(self._ask(self._leader, own))
        except PlaitError:
            raise
        except TimeoutError:
            raise StallError(
                f"{leader} did not answer at start-up {self._within}", ranks=self._ranks[:1]
            ) from None
        except _core.TlsError as error:
            raise cut_link(self._rank, self._ranks[0], error) from None
        except OSError:
            raise left_early(self._ranks[:1]) from None

    async def _ask(self, leader: Connection, own: Payload) -> Payload:
        leader.deadline = self._deadline + 2 * ANSWER_SECONDS
        seconds = self._deadline - clock.now()
        hello = {
            "rank": self._rank,
            "agreed": self._agreed,
            "seconds": seconds,
            "card": own.message,
        }
        with suppress(ConnectionError):  # a leader that has left may have said why
            await leader.send(hello, own.fds)
        answer = await leader.receive()
        if "error" in answer:
            raise errors.named(answer["error"])(answer["message"], ranks=answer.get("ranks", ()))
        while len(leader.fds) < answer["fds"]:
            await leader.receive()
            await leader.send({})
        return self._payload(answer["card"], leader)

    def _lead(self, own: Payload, decide: Decide, listen: Callable[[], None]) -> Payload:
        try:
            with naming_shortage(f"rank {self._rank}"):
                listen()
                members = sorted(self._members.items(), key=lambda member: member[1]["rank"])
                payloads = [self._payload(hello["card"], link) for link, hello in members]
                result = decide([own, *payloads])
        except PlaitError as error:
            self._reactor.run(self._answer_all(_error_message(error)))
            raise
        self._reactor.run(
            self._answer_all({"card": result.message, "fds": len(result.fds)}, result.fds)
        )
        return result

    async def _answer_all(self, answer: ControlMessage, fds: Sequence[int] = ()) -> None:
        for connection in self._members:
            connection.deadline = max(self._deadline, clock.now() + ANSWER_SECONDS)
            with suppress(OSError):  # a rank that is lost now is reported when it is needed
                await connection.send(answer)
                for start in range(0, len(fds), MAX_FDS):
                    await connection.send({}, fds[start : start + MAX_FDS])
                    # Descriptors in flight count against the user's limit.
                    await connection.receive()

    async def _receive_from_all(self) -> None:
        for connection, hello in self._members.items():
            try:
                self._members[connection] = await connection.receive()
            except TimeoutError:
                raise StallError(
                    f"rank {hello['rank']} did not join {self._within}", ranks=[hello["rank"]]
                ) from None
            except _core.TlsError as error:
                raise cut_link(self._rank, hello["rank"], error) from None
            except OSError:
                raise left_early([hello["rank"]]) from None

    def _gather(self, listener: socket.socket | None) -> None:
        expected, next_ask, warning = len(self._ranks) - 1, ASK_SECONDS, self._locator.warning
        try:
            while len(self._members) < expected and clock.now() < self._deadline:
                if listener is not None:
                    secret = self._locator.secret
                    self._reactor.spawn(
                        admit(self._reactor, listener, secret, self._register, self._on_shortage)
                    )
                self._reactor.step(min(self._deadline, clock.now() + LOOK_SECONDS))
                waited = clock.now() - self._started
                listener = None
                with self._noting_shortage():
                    listener = self._locator.open_to_others(self._missing(), waited)
                if warning and waited > WARNING_SECONDS and not self._members:
                    print(f"plait: no other rank has joined yet; {warning}", file=sys.stderr)
                    warning = ""
                if waited > next_ask:
                    next_ask = waited + min(waited, LONGEST_ASK_SECONDS)
                    with self._noting_shortage():
                        if departed := self._locator.departed(self._missing()):
                            expected = len(self._ranks) - 1 - len(departed)
                            self._lost |= departed
                            self._end_soon()
        finally:
            # Listeners close before anyone is answered, lest they pass for the next rendezvous's.
            self._reactor.cancel_all()
            if listener is not None:
                listener.close()
        if self._shortage:
            raise self._shortage
        if conflict := self._conflict():
            raise conflict
        if self._lost:
            raise left_early(self._lost)
        if missing := self._missing():
            is_alone = self._locator.warning and not self._members
            hint = f"; {self._locator.warning}" if is_alone else self._locator.hint
            raise StallError(
                f"{name_ranks(missing)} did not join {self._within}{hint}", ranks=missing
            )

    async def _register(self, connection: Connection, hello: ControlMessage) -> None:
        self.callback(connection.close)
        if not {"rank", "agreed", "seconds", "card"} <= hello.keys():
            return
        is_duplicate = hello["rank"] not in self._missing()
        self._members[connection] = hello
        self._deadline = min(self._deadline, clock.now() + hello["seconds"])
        if self._shortage:
            await self._reject(connection, self._shortage)
        elif is_duplicate or hello["agreed"] != self._agreed:
            self._end_soon()
        else:
            await ready(connection.socket, READABLE, math.inf)  # a member has nothing more to say
            self._lost.add(hello["rank"])
            self._end_soon()

    @contextmanager
    def _noting_shortage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in SHORTAGES:
                raise
            self._on_shortage(ShortageError(code=error.errno))

    def _on_shortage(self, shortage: ShortageError) -> None:
        """Send the members away with the cause, which makes room to tell the next ones."""
        self._shortage = ShortageError(f"rank {self._rank}", shortage.code)
        self._end_soon()
        for connection in self._members:
            self._reactor.spawn(self._reject(connection, self._shortage))

    async def _reject(self, connection: Connection, error: PlaitError) -> None:
        with suppress(OSError):
            await connection.send(_error_message(error))
        connection.close()

    def _end_soon(self) -> None:
        self._deadline = min(self._deadline, clock.now() + self._locator.grace)

    def _missing(self) -> set[int]:
        return set(self._ranks[1:]) - {hello["rank"] for hello in self._members.values()}

    def _conflict(self) -> MismatchError | None:
        agreed = {self._rank: self._agreed}
        for hello in self._members.values():
            if hello["rank"] in agreed:
                missing = self._missing()
                absent = f", and none as {name_ranks(missing)}" if missing else ""
                return MismatchError(
                    f"two processes joined as rank {hello['rank']}{absent}", ranks=[hello["rank"]]
                )
            agreed[hello["rank"]] = hello["agreed"]
        for name, own in self._agreed.items():
            if any(settings.get(name) != own for settings in agreed.values()):
                values = {rank: f"{name} {settings.get(name)}" for rank, settings in agreed.items()}
                return MismatchError(
                    f"ranks must start with the same {name}: {contrast(values)}",
                    ranks=outside_majority(values),
                )
        return None
