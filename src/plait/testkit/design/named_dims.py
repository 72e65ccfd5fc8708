"""Shapes with named dims, as in `m k` and `k n`: a name has one extent in all of a case."""

import math
from collections.abc import Iterable, Mapping, Sequence
from random import Random

from plait.testkit.cases.model import MAX_DIMENSIONS
from plait.testkit.design.choices import Counts

Pattern = list[str | int]

# Kernels go wrong round the sizes of their vectors and tiles.
USUAL_EXTENTS = [1, [2, 9], [15, 17], [31, 33], [63, 65], [127, 129], [255, 257]]
USUAL_WEIGHTS = [1.0, 3.0, 2.0, 2.0, 2.0, 1.0, 1.0]
# Longer than a usual block, yet short enough for an output that grows with its square.
LONG_EXTENT = 4099
SHORT_EXTENT = 3


def parse_pattern(text: str) -> Pattern:
    words = text.replace(",", " ").split()
    for word in words:
        if not (word.isidentifier() or (word.isdecimal() and len(word) < 19)):
            raise ValueError(f'has {word!r:.40}; allowed: names and extents, as in "m k" or "n 3"')
    if len(words) > MAX_DIMENSIONS:
        raise ValueError(f"has {len(words)} dimensions; allowed: {MAX_DIMENSIONS}")
    return [int(word) if word.isdecimal() else word for word in words]


def names_in(patterns: Iterable[Pattern]) -> list[str]:
    return list(dict.fromkeys(dim for each in patterns for dim in each if isinstance(dim, str)))


def shape_of(pattern: Pattern, extents: Mapping[str, int]) -> list[int]:
    return [extents[dim] if isinstance(dim, str) else dim for dim in pattern]


class NamedDims:
    """The named dims of a design. One that the design limits never leaves its limits."""

    def __init__(self, patterns: Sequence[Pattern], limited: Mapping[str, Counts]) -> None:
        self.names, self._limited = names_in(patterns), limited
        self._usual = Counts(values=USUAL_EXTENTS, weights=USUAL_WEIGHTS)

    def may_be_empty(self, name: str) -> bool:
        return name not in self._limited or self._limited[name].bounds.low == 0

    def draw(
        self, rooms: Sequence[tuple[Pattern, int]], rng: Random, kind: str = "", dim: str = ""
    ) -> dict[str, int]:
        """Each pattern has its most elements. `kind` is that of a boundary case, about `dim`."""
        choices = {name: self._limited.get(name, self._usual) for name in self.names}
        extents = {name: choice.bounds.low for name, choice in choices.items()}
        if kind in ("lower border", "upper border"):
            extents = {name: choices[name].least_positive for name in extents}
        if kind == "lower border":
            return extents
        # In random order, as the name that is drawn first has the most room.
        for name in sorted(rng.sample(self.names, len(self.names)), key=lambda each: each != dim):
            most = _most(name, rooms, extents)
            if kind != "upper border":
                extents[name] = choices[name].draw(rng, most)
            elif name not in self._limited:
                extents[name] = max(1, min(most, LONG_EXTENT if name == dim else SHORT_EXTENT))
            elif name == dim:
                fitting = (min(s.high, most) for s, _ in choices[name].spans if s.low <= most)
                extents[name] = max(fitting, default=extents[name])
        return extents | ({dim: 0} if kind == "empty" and dim else {})


def _most(name: str, rooms: Sequence[tuple[Pattern, int]], extents: dict[str, int]) -> int:
    limits = []
    for pattern, room in rooms:
        if uses := pattern.count(name):
            others = math.prod(max(n, 1) for n in shape_of(pattern, extents | {name: 1}))
            limits.append(int((room // others) ** (1 / uses)))
    return min(limits)
