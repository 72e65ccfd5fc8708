"""Ranks connect to one of them, the leader, which hears from all and then answers all."""

import math
import os
import socket
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple, Protocol

from plait import errors
from plait._runtime.net import clock
from plait._runtime.net.connection import MAX_FDS, Card, Channel, admit
from plait._runtime.net.reactor import READABLE, Reactor, ready
from plait._util.descriptors import ShortageError, naming_shortage
from plait._util.text import contrast, name_ranks
from plait.errors import MismatchError, PeerLostError, PlaitError, StallError

# After an error the leader stays a little for latecomers, so that they hear the cause too.
GRACE_SECONDS = 1.0
LOOK_SECONDS = 0.02
DOUBT_SECONDS = 3.0
# The leader first asks after missing ranks when it has waited this long, and then ever more rarely.
ASK_SECONDS, LONGEST_ASK_SECONDS = 0.1, 2.0


class Parcel(NamedTuple):
    card: Card
    fds: Sequence[int] = ()


Decide = Callable[[list[Parcel]], Parcel]


class Venue(Protocol):
    """Where a meeting takes place."""

    secret: bytes  # for TCP
    hint: str  # why a rank might not have come
    doubt: str  # why no rank at all might come

    def open(self) -> socket.socket | None:
        """The leader's Unix socket; None if another leader has it."""

    def open_to_others(self, missing: Collection[int], waited: float) -> socket.socket | None:
        """A TCP listener, at the moment when one turns out to be needed."""

    async def reach(self, waited: float, deadline: float) -> Channel | None:
        """One attempt to connect to the leader."""

    def departed(self, ranks: Collection[int]) -> set[int]:
        """Those that are known never to come."""


def left_early(ranks: Collection[int]) -> PeerLostError:
    return PeerLostError(f"{name_ranks(ranks)} left during start-up")


def _refusal(error: PlaitError) -> Card:
    return {"error": type(error).__name__, "message": str(error)}


class Meeting(ExitStack):
    """Closes its connections, and the descriptors that came through them, on leaving its block."""

    def __init__(
        self, venue: Venue, rank: int, ranks: Sequence[int], timeout: float, agreed: dict[str, str]
    ) -> None:
        super().__init__()
        self._venue, self._rank, self._ranks, self._agreed = venue, rank, ranks, agreed
        self._within = f"within the timeout of {timeout:g} s"
        self._started = clock.now()
        self._deadline = self._started + timeout
        self._reactor = Reactor()
        self.callback(self._reactor.cancel_all)
        self._leader: Channel | None = None
        self._guests: dict[Channel, Card] = {}
        self._lost: set[int] = set()
        self._shortage: ShortageError | None = None
        self._received: set[int] = set()
        self.callback(self._discard_all)

    def channels(self) -> dict[int, Channel]:
        """This rank's connections, by the rank at their other end."""
        if self._leader is not None:
            return {self._ranks[0]: self._leader}
        return {hello["rank"]: channel for channel, hello in self._guests.items()}

    def swap(self, own: Parcel, decide: Decide) -> Parcel:
        """Give the leader's `decide` all ranks' parcels in order, and all ranks its result.

        The descriptors that came with the previous result are closed first.
        """
        self._discard_all()
        with naming_shortage(f"rank {self._rank}"):
            return self._swap(own, decide)

    def discard(self, fd: int) -> None:
        """Close a descriptor early, if it came from another rank."""
        if fd in self._received:
            self._received.remove(fd)
            os.close(fd)

    def _discard_all(self) -> None:
        while self._received:
            os.close(self._received.pop())

    def _parcel(self, card: Card, channel: Channel) -> Parcel:
        fds, channel.fds = channel.fds, []
        self._received.update(fds)
        return Parcel(card, fds)

    def _swap(self, own: Parcel, decide: Decide) -> Parcel:
        if len(self._ranks) == 1:
            return decide([own])
        if self._guests:
            return self._lead(own, decide, lambda: self._reactor.run(self._hear_again()))
        if self._leader is None and self._rank == self._ranks[0]:
            listener = self._venue.open()
            if listener is not None:  # else the other leader will report us
                return self._lead(own, decide, lambda: self._gather(listener))
        return self._attend(own)

    def _attend(self, own: Parcel) -> Parcel:
        leader = f"rank {self._ranks[0]}"
        pause = 0.0002
        while self._leader is None:
            waited = clock.now() - self._started
            self._leader = self._reactor.run(self._venue.reach(waited, self._deadline))
            if self._leader is not None:
                self.callback(self._leader.close)
            elif self._venue.departed(self._ranks[:1]):
                raise left_early(self._venue.departed(self._ranks))
            elif clock.now() > self._deadline:
                raise StallError(f"{leader} did not join {self._within}{self._venue.hint}")
            else:
                time.sleep(pause := min(pause * 1.1, 0.05))
        try:
            return self._reactor.run(self._ask(self._leader, own))
        except PlaitError:
            raise
        except TimeoutError:
            raise StallError(f"{leader} did not answer at start-up {self._within}") from None
        except OSError:
            raise left_early(self._ranks[:1]) from None

    async def _ask(self, leader: Channel, own: Parcel) -> Parcel:
        leader.deadline = self._deadline + 2 * GRACE_SECONDS
        seconds = self._deadline - clock.now()
        hello = {"rank": self._rank, "agreed": self._agreed, "seconds": seconds, "card": own.card}
        with suppress(ConnectionError):  # a leader that has left may have said why
            await leader.send(hello, own.fds)
        answer = await leader.receive()
        if "error" in answer:
            raise errors.named(answer["error"], answer["message"])
        while len(leader.fds) < answer["fds"]:
            await leader.receive()
            await leader.send({})
        return self._parcel(answer["card"], leader)

    def _lead(self, own: Parcel, decide: Decide, listen: Callable[[], None]) -> Parcel:
        try:
            with naming_shortage(f"rank {self._rank}"):
                listen()
                guests = sorted(self._guests.items(), key=lambda guest: guest[1]["rank"])
                parcels = [self._parcel(hello["card"], link) for link, hello in guests]
                result = decide([own, *parcels])
        except PlaitError as error:
            self._reactor.run(self._tell(_refusal(error)))
            raise
        self._reactor.run(self._tell({"card": result.card, "fds": len(result.fds)}, result.fds))
        return result

    async def _tell(self, answer: Card, fds: Sequence[int] = ()) -> None:
        for channel in self._guests:
            channel.deadline = max(self._deadline, clock.now() + GRACE_SECONDS)
            with suppress(OSError):  # a rank that is lost now is reported when it is needed
                await channel.send(answer)
                for start in range(0, len(fds), MAX_FDS):
                    await channel.send({}, fds[start : start + MAX_FDS])
                    await channel.receive()  # descriptors in flight count against the user's limit

    async def _hear_again(self) -> None:
        for channel, hello in self._guests.items():
            try:
                self._guests[channel] = await channel.receive()
            except TimeoutError:
                raise StallError(f"rank {hello['rank']} did not join {self._within}") from None
            except OSError:
                raise left_early([hello["rank"]]) from None

    def _gather(self, listener: socket.socket | None) -> None:
        expected, next_ask, doubt = len(self._ranks) - 1, ASK_SECONDS, self._venue.doubt
        try:
            while len(self._guests) < expected and clock.now() < self._deadline:
                if listener is not None:
                    secret = self._venue.secret
                    self._reactor.spawn(
                        admit(self._reactor, listener, secret, self._seat, self._run_short)
                    )
                self._reactor.step(min(self._deadline, clock.now() + LOOK_SECONDS))
                waited = clock.now() - self._started
                listener = self._venue.open_to_others(self._missing(), waited)
                if doubt and waited > DOUBT_SECONDS and not self._guests:
                    print(f"plait: no other rank has joined yet; {doubt}", file=sys.stderr)
                    doubt = ""
                if waited > next_ask:
                    next_ask = waited + min(waited, LONGEST_ASK_SECONDS)
                    if departed := self._venue.departed(self._missing()):
                        expected = len(self._ranks) - 1 - len(departed)
                        self._lost |= departed
                        self._end_soon()
        finally:
            # Listeners close before anyone is answered, lest they pass for the next meeting's.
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
            is_alone = self._venue.doubt and not self._guests
            hint = f"; {self._venue.doubt}" if is_alone else self._venue.hint
            raise StallError(f"{name_ranks(missing)} did not join {self._within}{hint}")

    async def _seat(self, channel: Channel, hello: Card) -> None:
        self.callback(channel.close)
        if not {"rank", "agreed", "seconds", "card"} <= hello.keys():
            return
        is_twin = hello["rank"] not in self._missing()
        self._guests[channel] = hello
        self._deadline = min(self._deadline, clock.now() + hello["seconds"])
        if self._shortage:
            await self._dismiss(channel, self._shortage)
        elif is_twin or hello["agreed"] != self._agreed:
            self._end_soon()
        else:
            await ready(channel.socket, READABLE, math.inf)  # a guest has nothing more to say
            self._lost.add(hello["rank"])
            self._end_soon()

    def _run_short(self, shortage: ShortageError) -> None:
        """Send the guests away with the cause, which makes room to tell the next ones."""
        self._shortage = ShortageError(f"rank {self._rank}", shortage.code)
        self._end_soon()
        for channel in self._guests:
            self._reactor.spawn(self._dismiss(channel, self._shortage))

    async def _dismiss(self, channel: Channel, error: PlaitError) -> None:
        with suppress(OSError):
            await channel.send(_refusal(error))
        channel.close()

    def _end_soon(self) -> None:
        self._deadline = min(self._deadline, clock.now() + GRACE_SECONDS)

    def _missing(self) -> set[int]:
        return set(self._ranks[1:]) - {hello["rank"] for hello in self._guests.values()}

    def _conflict(self) -> MismatchError | None:
        agreed = {self._rank: self._agreed}
        for hello in self._guests.values():
            if hello["rank"] in agreed:
                missing = self._missing()
                absent = f", and none as {name_ranks(missing)}" if missing else ""
                return MismatchError(f"two processes joined as rank {hello['rank']}{absent}")
            agreed[hello["rank"]] = hello["agreed"]
        for name, own in self._agreed.items():
            if any(settings.get(name) != own for settings in agreed.values()):
                values = {rank: f"{name} {settings.get(name)}" for rank, settings in agreed.items()}
                return MismatchError(f"ranks must start with the same {name}: {contrast(values)}")
        return None
