"""What `batch_send_recv` refuses in a single batch, before anything moves."""

from collections import defaultdict
from collections.abc import Iterator

from plait._formats.batch.pattern import ANY, Item, Pattern
from plait.plan.finding import Finding


def overlaps(pattern: Pattern, batch: list[Item]) -> Iterator[Finding]:
    """What is received into may overlap no other item. One sweep in order of address."""
    furthest: dict[tuple[str, bool], Item] = {}
    for item in sorted((each for each in batch if each.array and each.bytes), key=_start):
        for sends in (False,) if item.sends else (False, True):
            other = furthest.get((item.array, sends))
            if other and _stop(other) > item.offset:
                receive, user = (other, item) if item.sends else (item, other)
                message = (
                    f"{receive.place} writes bytes {item.offset} to "
                    f"{min(_stop(item), _stop(other)) - 1} of {item.array}, which {user.place} "
                    f"{'reads' if user.sends else 'writes'} at the same time"
                )
                yield Finding("race", message, (pattern.origin(receive), pattern.origin(user)))
                break
        key = item.array, item.sends
        furthest[key] = max(furthest.get(key, item), item, key=_stop)


def unpaired_own(batch: list[Item]) -> Iterator[Item]:
    """Items for the rank itself pair up within the batch, unless a receive from any could help."""
    open_tags = {item.tag for item in batch if item.peer == ANY}
    own: dict[int, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for item in batch:
        if item.peer == item.rank and item.tag not in open_tags:
            own[item.tag][item.sends].append(item)
    for receives, sends in own.values():
        yield from receives[len(sends) :] + sends[len(receives) :]


def _start(item: Item) -> int:
    return item.offset


def _stop(item: Item) -> int:
    return item.offset + item.bytes
