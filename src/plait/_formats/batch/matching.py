"""Finds which send meets which receive, by running the pattern.

Without receives from any rank there is one answer. With them, every order of arrival that can make
a difference is tried, and one that goes wrong is preferred.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from copy import copy
from typing import Self

from plait._formats.batch.pattern import ANY, Item
from plait.plan.limits import LimitError, raised

# As in csrc/core/p2p/matcher.hpp: a small message leaves without its receive, within a credit.
SMALL_BYTES, CREDIT_BYTES, LEAST_COST_BYTES = 64 << 10, 4 << 20, 64
MAX_EFFORT, EFFORT_PER_ITEM = 1 << 20, 16
COPIED_PER_EFFORT = 16

UNPOSTED, POSTED, UNEXPECTED, MATCHED = range(4)
NO_BATCH = -1
Mailbox = tuple[int, int]
Queue = tuple[Mailbox, bool, int]  # the sends of one rank, or the receives from one rank or ANY
Pair = tuple[Item, Item]  # a send and its receive
Chain = tuple[Pair, "Chain"] | None
_COPIED = ("status", "early", "_heads", "_batch", "_pending", "_credit_used")


class SearchBudget:
    """The limit on the work that choices cause, through all runs of one search."""

    def __init__(self, items: int) -> None:
        self._left = raised(MAX_EFFORT + EFFORT_PER_ITEM * items)

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise LimitError(
                "the receives from any rank can be matched in too many ways to try them all; "
                "give each round of them its own tag, or name the peers"
            )


class Matching:
    """The state of all ranks, after everything that involves no choice has happened."""

    def __init__(self, batches: list[list[list[Item]]], size: int, eager: bool) -> None:
        self._batches, self._eager = batches, eager
        self._queues: dict[Queue, list[Item]] = {}
        self._senders: dict[Mailbox, list[int]] = defaultdict(list)
        for item in (item for own in batches for batch in own for item in batch):
            if item.sends and _queue(item) not in self._queues:
                self._senders[item.mailbox].append(item.rank)
            self._queues.setdefault(_queue(item), []).append(item)
        self._open = [mailbox for mailbox, sends, peer in self._queues if peer == ANY and not sends]
        self.status = bytearray(size)
        self.early = bytearray(size)  # the sends that did not wait for their receives
        self.has_mismatch = False
        self._effort = SearchBudget(size)
        self._heads = dict.fromkeys(self._queues, 0)
        self._batch, self._pending = [-1] * len(batches), [0] * len(batches)
        self._credit_used: dict[tuple[int, int], int] = defaultdict(int)
        self._pairs: Chain = None
        self._choices: Chain = None
        # Both are empty between calls, so copies of a run can share them.
        self._unsettled: set[Mailbox] = set()
        self._changed: deque[tuple[Mailbox, int]] = deque()
        for rank in range(len(batches)):
            self._post(rank)
        self._advance()

    @property
    def pairs(self) -> list[Pair]:
        return _unchained(self._pairs)

    @property
    def choices(self) -> list[Pair]:
        return _unchained(self._choices)

    @property
    def waiting(self) -> list[Item]:
        items = (item for queue in self._queues.values() for item in queue)
        return sorted(item for item in items if self.status[item.number] == POSTED)

    @property
    def is_complete(self) -> bool:
        return all(self._heads[key] == len(queue) for key, queue in self._queues.items())

    def waits_for_receive(self, send: Item) -> bool:
        if self.status[send.number] == UNPOSTED:
            return send.bytes > SMALL_BYTES and send.peer != send.rank
        return not self.early[send.number]

    def options(self) -> list[Pair]:
        """Messages that a receive from any rank could take now. Enough to reach every ending."""
        options = []
        for mailbox in self._open:
            self._effort.spend(1 + len(self._senders[mailbox]))
            pairs = [pair for rank in self._senders[mailbox] if (pair := self._pair(mailbox, rank))]
            left = [rank for rank in self._senders[mailbox] if self._left((mailbox, True, rank))]
            if pairs and len(pairs) == len(left) and len({receive for _, receive in pairs}) == 1:
                return pairs  # No choice elsewhere can bring this receive another message.
            options += pairs
        return options

    def after(self, choice: Pair) -> Self:
        run = copy(self)
        for name in _COPIED:
            setattr(run, name, copy(getattr(self, name)))
        copied = len(self._heads) + len(self._batch) + len(self.status) // 8
        self._effort.spend(len(_COPIED) + copied // COPIED_PER_EFFORT)
        run._choices = choice, self._choices
        run._match(*choice)
        run._advance()
        return run

    def rest(self) -> tuple[list[Pair], list[Item]]:
        """How the items behind a hang would pair up, and those that have no partner at all."""
        left = {
            key: deque(queue[self._heads[key] :])
            for key, queue in self._queues.items()
            if self._left(key)
        }
        pairs = []
        for takes_any in (False, True):
            for (mailbox, sends, rank), queue in left.items():
                receives = left.get((mailbox, False, ANY if takes_any else rank))
                while sends and queue and receives:
                    pairs.append((queue.popleft(), receives.popleft()))
        return pairs, sorted(item for queue in left.values() for item in queue)

    def _post(self, rank: int) -> None:
        batches = self._batches[rank]
        while not self._pending[rank] and self._batch[rank] + 1 < len(batches):
            self._batch[rank] += 1
            for item in batches[self._batch[rank]]:
                self._effort.spend(1)
                self.early[item.number] = is_early = self._take_credit(item)
                self.status[item.number] = UNEXPECTED if is_early else POSTED
                self._pending[rank] += not is_early
                self._changed.append((item.mailbox, _queue(item)[2]))

    def _take_credit(self, item: Item) -> bool:
        if not item.sends or item.peer == item.rank:
            return item.sends
        used = self._credit_used[item.rank, item.peer] + max(item.bytes, LEAST_COST_BYTES)
        if not self._eager or item.bytes > SMALL_BYTES or used > CREDIT_BYTES:
            return False
        self._credit_used[item.rank, item.peer] = used
        return True

    def _advance(self) -> None:
        """Receives from any rank come last, as it takes a look at all their senders."""
        while self._changed or self._unsettled:
            if self._changed:
                mailbox, sender = self._changed.popleft()
                if (mailbox, False, ANY) in self._queues:
                    self._unsettled.add(mailbox)
                senders, last_free = [sender], NO_BATCH
            else:
                mailbox = self._unsettled.pop()
                senders, last_free = self._senders[mailbox], self._last_free_batch(mailbox)
                self._effort.spend(len(senders))
            for rank in senders:
                while pair := self._pair(mailbox, rank):
                    if pair[1].peer == ANY and pair[1].batch > last_free:
                        break
                    self._match(*pair)

    def _match(self, send: Item, receive: Item) -> None:
        self._pairs = (send, receive), self._pairs
        self.has_mismatch |= send.envelope != receive.envelope
        if receive.peer == ANY:
            self._unsettled.add(receive.mailbox)
        for item in send, receive:
            self._heads[_queue(item)] += 1
            was_early, self.status[item.number] = self.status[item.number] == UNEXPECTED, MATCHED
            if not was_early:
                self._pending[item.rank] -= 1
                self._post(item.rank)
            elif item.peer != item.rank:
                self._credit_used[item.rank, item.peer] -= max(item.bytes, LEAST_COST_BYTES)

    def _pair(self, mailbox: Mailbox, sender: int) -> Pair | None:
        """A sender's oldest message, and the oldest receive that would take it."""
        send = self._head((mailbox, True, sender))
        receives = [item for peer in (sender, ANY) if (item := self._head((mailbox, False, peer)))]
        return (send, min(receives)) if send and receives else None

    def _head(self, key: Queue) -> Item | None:
        if not self._left(key):
            return None
        item = self._queues[key][self._heads[key]]
        return item if self.status[item.number] != UNPOSTED else None

    def _left(self, key: Queue) -> int:
        return len(self._queues[key]) - self._heads[key] if key in self._queues else 0

    def _last_free_batch(self, mailbox: Mailbox) -> int:
        """Up to which of its batches a rank may take messages from any rank in any order.

        The order is immaterial while the rank does nothing else, if the messages that can come in
        that time are alike, and it takes them all.
        """
        key, senders = (mailbox, False, ANY), self._senders[mailbox]
        if not self._head(key):
            return NO_BATCH
        self._effort.spend(len(senders))
        if any(self._head((mailbox, False, rank)) for rank in senders):
            return NO_BATCH
        batches, last = self._batches[mailbox[0]], self._batch[mailbox[0]]
        if sum(bool(self._left((mailbox, True, rank))) for rank in senders) <= 1:
            return last
        pending = [item for item in batches[last] if self.status[item.number] == POSTED]
        receives = [item for item in pending if _queue(item) == key]
        if len(receives) == len(pending):
            while last + 1 < len(batches) and all(_queue(x) == key for x in batches[last + 1]):
                last += 1
                receives += batches[last]
        self._effort.spend(len(batches[self._batch[mailbox[0]]]) + len(receives))
        sends = [send for rank in senders for send in self._unprompted(mailbox, rank)]
        are_alike = len({item.envelope for item in sends + receives}) == 1
        return last if are_alike and len(sends) <= len(receives) else NO_BATCH

    def _unprompted(self, mailbox: Mailbox, sender: int) -> Iterator[Item]:
        """The messages that a sender can have ready without hearing anew from their receiver."""
        receiver, key = mailbox[0], (mailbox, True, sender)
        batches, first = self._batches[sender], self._batch[sender]
        stop = len(batches) if sender != receiver else first + 1
        for number in range(first, stop if self._left(key) else first):
            self._effort.spend(1 + len(batches[number]))
            if any(
                (item.sends, item.peer) == (False, receiver)
                and self.status[item.number] != MATCHED
                and not self._head((item.mailbox, True, receiver))
                for item in batches[number]
            ):
                stop = number + 1
                break
        queue = self._queues[key]
        for position in range(self._heads[key], len(queue)):
            if queue[position].batch >= stop:
                return
            self._effort.spend(1)
            yield queue[position]


def worst_run(batches: list[list[list[Item]]], size: int, eager: bool = True) -> Matching:
    """A run to its end; a faulty one, if there is any. Item numbers are below `size`."""
    run = ending = Matching(batches, size, eager)
    seen, untried = set(), list[tuple[Matching, Pair]]()
    while True:
        if (state := (bytes(run.status), run.has_mismatch)) not in seen:
            seen.add(state)
            if options := run.options():
                untried += [(run, option) for option in reversed(options)]
            elif run.has_mismatch or not run.is_complete:
                return run
            else:
                ending = run
        if not untried:
            return ending
        run, option = untried.pop()
        run = run.after(option)


def _queue(item: Item) -> Queue:
    return item.mailbox, item.sends, item.rank if item.sends else item.peer


def _unchained(chain: Chain) -> list[Pair]:
    pairs = []
    while chain:
        pair, chain = chain
        pairs.append(pair)
    return pairs[::-1]
