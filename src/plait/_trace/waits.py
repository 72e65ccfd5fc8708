"""Finds whom each call waited for, by matching the events of a communicator's ranks.

A rank *arrives* at a collective or message when it begins its own call. It keeps a peer waiting
from when the peer blocks until it arrives. What follows is the operation's own work.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plait._trace.jobs import MESSAGES, Group, Indexes, Timeline, Times
from plait._trace.ring import ANY_TAG, CANCELLED, START

# A rank may be through with these before another has arrived.
ROOTED = ("reduce", "broadcast", "gather", "scatter")

Channel = tuple[int, int, int]  # Sender, receiver and tag.


class Waits(NamedTuple):
    """For each event of a timeline."""

    microseconds: Times  # For which the rank was blocked before a peer arrived.
    culprit: Indexes  # That peer's rank in the communicator, where the time is not 0.
    unmatched: NDArray[np.bool_]  # A message whose other side is not in the trace.


JobWaits = dict[str, dict[int, Waits]]  # By communicator and rank.


class _Arrivals:
    """For each event of a timeline, the last arrival that it depended on."""

    def __init__(self, timeline: Timeline) -> None:
        self.time = np.full(len(timeline.events), -np.inf)
        self.rank = np.full(len(timeline.events), -1)
        self.unmatched = timeline.is_any(*MESSAGES)


def find_waits(group: Group) -> dict[int, Waits]:
    arrivals = {rank: _Arrivals(timeline) for rank, timeline in group.timelines.items()}
    _match_collectives(group, arrivals)
    _match_messages(group, arrivals)
    return {rank: _blocked(group.timelines[rank], each) for rank, each in arrivals.items()}


def _match_collectives(group: Group, arrivals: dict[int, _Arrivals]) -> None:
    # Before this sequence number, the last rank's arrival may have been overwritten.
    known_from = max(
        each.events["number"][each.is_collective].min(initial=1 << 62) if each.lost else 0
        for each in group.timelines.values()
    )
    chosen = {
        rank: np.flatnonzero(each.is_collective & (each.events["number"] >= known_from))
        for rank, each in group.timelines.items()
    }
    parts = [(group.timelines[rank], events) for rank, events in chosen.items()]
    sequences = np.unique(np.concatenate([each.events["number"][at] for each, at in parts]))
    begins = np.concatenate([each.begin[at] for each, at in parts])
    ranks = np.concatenate([np.full(len(events), rank) for rank, events in chosen.items()])
    times = np.sort(begins)

    def key(timeline: Timeline, events: Indexes, time: Times) -> Indexes:
        """One number that sorts by sequence number, and then by time."""
        call = np.searchsorted(sequences, timeline.events["number"][events])
        return call * (len(times) + 1) + np.searchsorted(times, time[events], "right")

    keys = np.concatenate([key(each, at, each.begin) for each, at in parts])
    order = np.argsort(keys)
    keys = keys[order]
    for rank, events in chosen.items():
        timeline = group.timelines[rank]
        limit = np.where(timeline.is_any(*ROOTED), timeline.end, np.inf)
        last = order[np.searchsorted(keys, key(timeline, events, limit), "right") - 1]
        arrivals[rank].time[events], arrivals[rank].rank[events] = begins[last], ranks[last]


def _by_channel(rank: int, timeline: Timeline, name: str) -> dict[Channel, Indexes]:
    """The events of this kind whose peer and tag are known, in the order of their calls."""
    events = timeline.events
    known = (events["peer"] >= 0) & (events["flags"] & (ANY_TAG | CANCELLED) == 0)
    chosen = np.flatnonzero(timeline.is_any(name) & known)
    channels: dict[Channel, list[int]] = defaultdict(list)
    peers, tags = events["peer"][chosen].tolist(), events["number"][chosen].tolist()
    for event, peer, tag in zip(chosen.tolist(), peers, tags, strict=True):
        channels[(rank, peer, tag) if name == "send" else (peer, rank, tag)].append(event)
    return {channel: np.array(found) for channel, found in channels.items()}


def _match_messages(group: Group, arrivals: dict[int, _Arrivals]) -> None:
    """On a channel, the n-th receive takes the n-th send. A probe sees the next to be taken."""
    all_sends, all_receives, all_probes = (
        {
            channel: events
            for rank, timeline in group.timelines.items()
            for channel, events in _by_channel(rank, timeline, name).items()
        }
        for name in MESSAGES
    )
    none = np.empty(0, np.intp)
    for channel, sends in all_sends.items():
        source, target, _ = channel
        if target not in group.timelines:
            continue
        sender, receiver = group.timelines[source], group.timelines[target]
        receives, probes = all_receives.get(channel, none), all_probes.get(channel, none)
        takers = np.concatenate([receives, probes])
        places = np.concatenate([np.arange(len(receives)), np.searchsorted(receives, probes)])
        if sender.lost or receiver.lost:
            places += _offset(sender.begin[sends], receiver.end[takers], places)
        matched = (places >= 0) & (places < len(sends))
        is_receive = (np.arange(len(takers)) < len(receives))[matched]
        takers, sent = takers[matched], sends[places[matched]]
        _note(arrivals[target], takers, source, sender.begin[sent])
        takers, sent = takers[is_receive], sent[is_receive]
        posted = receiver.begin[takers]
        # A small send ends without its receive.
        _note(arrivals[source], sent, target, np.where(posted <= sender.end[sent], posted, -np.inf))


def _offset(sent: Times, received: Times, places: Indexes) -> int:
    """The place of the first receive's send, if a ring has lost the start of a channel.

    It is the largest with which nothing is received before it is sent. That is exact if the
    receiver has caught up with the sender even once.
    """
    latest = np.searchsorted(sent, received, "right") - 1 - places
    bounds = latest[np.isfinite(received)]
    return int(bounds.min()) if len(bounds) else len(sent)


def _note(arrivals: _Arrivals, events: Indexes, peer: int, times: Times) -> None:
    arrivals.time[events], arrivals.rank[events], arrivals.unmatched[events] = times, peer, False


def _blocked(timeline: Timeline, arrivals: _Arrivals) -> Waits:
    # A batch is held up by the last of its peers. The extra entry is for lost operations.
    last = np.full(len(timeline.events) + 1, -np.inf)
    culprits = np.full(len(last), -1)
    parts = np.flatnonzero(~timeline.is_wait)
    np.maximum.at(last, timeline.operation[parts], arrivals.time[parts])
    deciding = parts[arrivals.time[parts] == last[timeline.operation[parts]]]
    culprits[timeline.operation[deciding]] = arrivals.rank[deciding]

    culprit = culprits[timeline.operation]
    blocks = np.zeros(len(timeline.events), bool)
    blocks[timeline.firsts] = True
    blocks &= timeline.finished & (timeline.events["phase"] != START)
    blocks &= culprit != timeline.owner.rank
    waited = np.minimum(last[timeline.operation], timeline.end) - timeline.begin
    return Waits(np.where(blocks, np.maximum(waited, 0), 0), culprit, arrivals.unmatched)
