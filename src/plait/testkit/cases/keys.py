"""Keys of a case that Plait does not know. A misspelt one would switch a check off unseen."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from plait.errors import PlaitError
from plait.testkit.cases.fields import Fields, parameter_fields

# These occur in ATK's own files, with no meaning for a run.
REMARKS = {"note", "case_name", "aclnn_json", "cases", "format", "formate", "aclnn_name"}
NORMAL_KEYS = {"name": "nd", "mean": None, "std": None}
SYNONYMS = {
    "seed": "default_seed",
    "grad": "backward",
    "requires_grad": "backward",
    "acc": "standard",
    "accuracy": "standard",
    "outliers": "outlier_values",
    "sigma": "std",
    "mu": "mean",
}
ABBREVIATIONS = ("acc", "perf", "mem", "std")
CLOSENESS, SHORTEST_PREFIX, LONGEST_KEY = 0.8, 4, 80


def ignored_keys(
    case: Fields, case_keys: Fields, input_keys: Fields, standard_keys: Fields
) -> list[str]:
    """Raises for one that is misspelt. The known keys come with their defaults."""
    ignored = list(_sifted("", case, case_keys))
    if isinstance(standard := case.get("standard"), dict):
        for key in _sifted("standard: ", standard, standard_keys):
            raise PlaitError(
                f"standard: unknown key {key!r}; allowed: {', '.join(standard_keys)}, "
                'with options as in {"acc": {NAME: {OPTION: VALUE}}}'
            )
    for label, items in parameter_fields(case):
        for item in items:
            ignored += _sifted(f"{label}: ", item, input_keys)
            if isinstance(normal := item.get("range_values"), dict):
                ignored += _sifted(f"{label}: range_values: ", normal, NORMAL_KEYS)
    return list(dict.fromkeys(ignored))


def _sifted(place: str, given: Fields, known: dict[str, Any]) -> Iterator[str]:
    for key, value in given.items():
        if key in known or key in REMARKS or key.startswith("_"):
            continue
        meant = _meant(key[:LONGEST_KEY], list(known))
        # Beside a key that is set, it is some other thing, which a plugin may read.
        is_unset = meant is not None and given.get(meant) in (None, known[meant])
        if is_unset and value is not None:
            raise PlaitError(f"{place}unknown key {key!r:.80}; did you mean {meant!r}?")
        yield key[:LONGEST_KEY]


def _meant(key: str, known: list[str]) -> str | None:
    plain = {_plain(name): name for name in known}
    word = _plain(key)
    shortened = [name for name in plain if len(word) >= SHORTEST_PREFIX and name.startswith(word)]
    lengthened = [name for name in ABBREVIATIONS if name in plain and word.startswith(name)]
    swapped = [name for name in plain if sorted(name) == sorted(word)]
    found = get_close_matches(word, plain, 1, CLOSENESS) or swapped or shortened or lengthened
    synonym = SYNONYMS.get(key.lower())
    return plain[found[0]] if found else synonym if synonym in known else None


def _plain(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))
