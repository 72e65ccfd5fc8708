"""The tuning table's format; see docs/runtime/algorithms.md."""

import fcntl
from pathlib import Path
from typing import Annotated

import msgspec

from plait._util.files import write_atomically
from plait.algorithms.catalog import ALGORITHMS, canonical_name
from plait.algorithms.topology import Topology
from plait.errors import ArgumentError

VERSION = 1

# By collective and by rising size: the block size in bytes from which an algorithm is the fastest.
Choices = dict[str, list[tuple[int, str]]]


class Row(msgspec.Struct, forbid_unknown_fields=True):
    from_bytes: Annotated[int, msgspec.Meta(ge=0)]
    algorithm: str


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    hosts: tuple[int, ...]
    nodes: tuple[int, ...]
    crowding: float
    cache_bytes: int
    threads: int
    choices: dict[str, list[Row]]

    def __post_init__(self) -> None:
        for collective, rows in self.choices.items():
            if collective not in ALGORITHMS:
                raise ValueError(
                    f"a collective is {collective!r}; allowed: {', '.join(ALGORITHMS)}"
                )
            allowed = [name for name in ALGORITHMS[collective] if name != "direct"]
            for row in rows:
                row.algorithm = canonical_name(row.algorithm, collective)
                if row.algorithm not in allowed:
                    raise ValueError(
                        f"an algorithm is {row.algorithm!r}; "
                        f"allowed for {collective}: {', '.join(allowed)}"
                    )

    @property
    def topology(self) -> Topology:
        return Topology(self.hosts, self.nodes, self.crowding, self.cache_bytes, self.threads)


class Versioned(msgspec.Struct):
    version: int


class Table(Versioned, forbid_unknown_fields=True):
    topologies: list[Entry]

    def choices_for(self, topology: Topology) -> Choices:
        return {
            collective: sorted((row.from_bytes, row.algorithm) for row in rows)
            for entry in self.topologies
            if entry.topology == topology
            for collective, rows in entry.choices.items()
        }


def parse_table(text: str) -> Table:
    """Raises ValueError with the fault and its place."""
    try:
        version = msgspec.json.decode(text, type=Versioned, strict=False).version
        if version != VERSION:
            raise ValueError(f"its version is {version}; this Plait reads version {VERSION}")
        return msgspec.json.decode(text, type=Table, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def load_table(path: Path) -> Table:
    """For an update. A faulty table is refused, as replacing it would lose its other entries."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        return parse_table(text) if text.strip() else Table(VERSION, [])
    except ValueError as error:
        raise ArgumentError(
            f"the tuning table {path} cannot be updated: {error}; delete it, or name another file"
        ) from None


def store_choices(path: Path, topology: Topology, choices: Choices) -> None:
    """Keeps what the table has for other topologies and other collectives."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        table = load_table(path)
        merged = table.choices_for(topology) | choices
        rows = {name: [Row(*row) for row in merged[name]] for name in merged}
        others = [entry for entry in table.topologies if entry.topology != topology]
        table.topologies = [*others, Entry(**topology._asdict(), choices=rows)]
        # A job that starts meanwhile reads the old table or the new one, never a part.
        write_atomically(path, msgspec.json.format(msgspec.json.encode(table)) + b"\n")
