"""Which cases of a file run."""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from plait.errors import ArgumentError
from plait.testkit.cases.reading import CaseFile

Ids = Sequence[int | range]


@dataclass(frozen=True)
class Selection:
    keep: Ids | None = None
    drop: Ids = ()
    sample: int | None = None  # taken last, from what the others leave
    boundary: bool | None = None
    seed: int = 0
    start: int | None = None  # a half-open slice of the positions in the file
    end: int | None = None


def parse_ids(option: str, texts: Iterable[str]) -> list[range]:
    """From texts such as "3,10-19", where a range includes both ends."""
    spans = []
    for text in texts:
        for word in re.sub(r"(?<=\d)\s*-\s*", "-", text).replace(",", " ").split() or [""]:
            match = re.fullmatch(r"(-?\d{1,19})(?:-(-?\d{1,19}))?", word)
            if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
                raise ArgumentError(
                    f"{option} has {word!r}; allowed: ids and rising ranges, such as 3,10-19"
                )
            spans.append(span)
    return spans


def select(case_file: CaseFile, selection: Selection) -> list[int]:
    """In the order of the file."""
    if not case_file.ids:
        raise ArgumentError(f"{case_file.path} has no cases")
    ids = case_file.ids[selection.start : selection.end]
    if selection.keep is not None:
        kept = _IdSet(selection.keep)
        if missing := kept.single.difference(case_file.ids):
            raise ArgumentError(f"{case_file.path} has no case {min(missing)}; {_held(case_file)}")
        ids = [case_id for case_id in ids if case_id in kept]
    dropped = _IdSet(selection.drop)
    ids = [case_id for case_id in ids if case_id not in dropped]
    if selection.boundary is not None:
        ids = [case_id for case_id in ids if case_file.is_boundary(case_id) == selection.boundary]
    if selection.sample is not None and selection.sample < len(ids):
        picked = set(random.Random(selection.seed).sample(ids, max(selection.sample, 0)))
        ids = [case_id for case_id in ids if case_id in picked]
    if not ids:
        raise ArgumentError(f"no case of {case_file.path} is selected; {_held(case_file)}")
    return ids


def _held(case_file: CaseFile) -> str:
    ids = case_file.ids
    return f"it has {len(ids)}, with ids from {min(ids)} to {max(ids)}"


class _IdSet:
    """A set of ids in which ranges stay ranges, however wide they are."""

    def __init__(self, ids: Ids) -> None:
        spans = [each if isinstance(each, range) else range(each, each + 1) for each in ids]
        self.single = {span.start for span in spans if span.stop - span.start == 1}
        self._spans = [span for span in spans if span.stop - span.start > 1]

    def __contains__(self, case_id: int) -> bool:
        return case_id in self.single or any(case_id in span for span in self._spans)
