"""Point-to-point items, and the checks of a whole batch."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._core import ANY_PEER
from plait._runtime import dtypes
from plait._runtime.operands import arrays
from plait._runtime.operands.arrays import Array
from plait._util.arguments import MAX_INTEGER, integer
from plait.errors import ArgumentError, FailedCall, MismatchError


class AnySource:
    """The type of `plait.ANY`. It is no number, so that a miscalculated -1 stays an error."""

    def __repr__(self) -> str:
        return "plait.ANY"

    def __reduce__(self) -> str:
        return "ANY"


ANY = AnySource()


class Send(NamedTuple):
    """An item of `batch_send_recv`. A peer of None makes it do nothing."""

    x: Any
    peer: int | None
    tag: int = 0


class Recv(NamedTuple):
    """An item of `batch_send_recv`. The peer may be `plait.ANY`, or None to do nothing."""

    x: Any
    peer: int | AnySource | None
    tag: int = 0


_core.set_item_types(Send, Recv)


class Transfer(NamedTuple):
    """A checked item, as the engine takes it."""

    sends: bool
    array: Array  # contiguous
    peer: int
    tag: int
    label: str


class Batch:
    """The checked messages of one call."""

    def __init__(self, rank: int, size: int) -> None:
        self._rank, self._size = rank, size
        self.transfers: list[Transfer] = []
        self._named: list[tuple[str, Array, bool]] = []
        self._bounce_buffers: list[tuple[Array, Array]] = []

    def add(self, sends: bool, x: object, peer: object, tag: object, prefix: str = "") -> None:
        tag = integer(prefix + "tag", tag, -MAX_INTEGER - 1, MAX_INTEGER)
        if peer is None:
            return
        if peer is ANY and not sends:
            peer = ANY_PEER
        else:
            also = ", or None" if sends else ", plait.ANY or None"
            peer = integer(prefix + "peer", peer, 0, self._size - 1, also)
        array = (arrays.readable if sends else arrays.writable)(prefix + "x", x)
        self._named.append((prefix + "x", array, sends))
        if not array.flags.c_contiguous:
            bounce_buffer = array.copy() if sends else np.empty(array.shape, array.dtype)
            if not sends:
                self._bounce_buffers.append((array, bounce_buffer))
            array = bounce_buffer
        self.transfers.append(Transfer(sends, array, peer, tag, dtypes.label(array.dtype)))

    def add_all(self, items: Iterable[Send | Recv]) -> None:
        if isinstance(items, Send | Recv) or not isinstance(items, Iterable):
            raise ArgumentError(
                f"items is of type {type(items).__name__}; allowed: a list of Send and Recv"
            )
        for index, item in enumerate(items):
            if not isinstance(item, Send | Recv):
                raise ArgumentError(
                    f"items[{index}] is of type {type(item).__name__}; "
                    "allowed: plait.Send or plait.Recv"
                )
            self.add(isinstance(item, Send), item.x, item.peer, item.tag, f"items[{index}].")
        self._check_overlaps()
        self._check_own()
        # With the receives posted first, a send to this rank itself needs no copy in between.
        self.transfers.sort(key=lambda transfer: transfer.sends)

    def unpack(self) -> None:
        for array, bounce_buffer in self._bounce_buffers:
            array[...] = bounce_buffer

    def _check_overlaps(self) -> None:
        """What is received into may overlap nothing else. One sweep in order of address."""
        spans = sorted(
            (*arrays.span(array), index)
            for index, (_, array, _) in enumerate(self._named)
            if array.nbytes
        )
        live: dict[bool, list[tuple[int, int]]] = {False: [], True: []}
        for start, end, index in spans:
            name, array, sends = self._named[index]
            for kind in (False,) if sends else (False, True):
                live[kind] = [entry for entry in live[kind] if entry[0] > start]
                for _, other in live[kind]:
                    if arrays.overlap(array, self._named[other][1]):
                        raise ArgumentError(
                            f"{name} overlaps {self._named[other][0]}; "
                            "allowed: arrays that are received into share no memory with any other"
                        )
            live[sends].append((end, index))

    def _check_own(self) -> None:
        """Messages to this rank itself must pair up within the batch."""
        own: dict[int, tuple[list[Transfer], list[Transfer]]] = defaultdict(lambda: ([], []))
        for transfer in self.transfers:
            if transfer.peer == self._rank:
                own[transfer.tag][transfer.sends].append(transfer)
        for tag, (receives, sends) in own.items():
            if any(each.peer == ANY_PEER and each.tag == tag for each in self.transfers):
                continue
            if len(sends) != len(receives):
                raise ArgumentError(
                    f"items has {len(sends)} sends to rank {self._rank} itself with tag {tag}, and "
                    f"{len(receives)} such receives; allowed: equally many"
                )
            for pair in zip(sends, receives, strict=True):
                sent, expected = (f"count {each.array.size} of dtype {each.label}" for each in pair)
                if sent != expected:
                    raise MismatchError(
                        f"the message with tag {tag} does not match: rank {self._rank} sends "
                        f"itself {sent}, but expects {expected}",
                        ranks=[self._rank],
                        call=FailedCall("recv"),
                    )
