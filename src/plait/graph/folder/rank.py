"""What each rank does in a run over a folder."""

import json
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote

import numpy as np

from plait import Communicator
from plait.errors import PeerLostError, PlaitError
from plait.graph.arguments import read_bounded
from plait.graph.builder import Graph
from plait.graph.errors import GraphError, InputError
from plait.graph.folder.files import distribute
from plait.graph.folder.lineage import outputs_to_save
from plait.graph.folder.run_spec import RunSpec
from plait.graph.interface import World
from plait.graph.program import Results
from plait.graph.value import InputDeclaration


def run_rank(comm: Communicator, run_spec: RunSpec) -> float:
    """Returns the seconds that the files took."""
    graph = run_spec.source.load(World(comm.rank, comm.size))
    with run_spec.source.explaining():
        worker = RankWorker(comm, run_spec, graph)
    counters = run_spec.counters()
    start = time.monotonic()
    with run_spec.journal(comm.rank).open("w") as journal:
        for number, names in enumerate(worker.shares()):
            results, skipped = worker.run(names)
            entry = {"files": names, "skipped": skipped, "arrays": worker.save(number, results)}
            print(json.dumps(entry), file=journal)
            counters[comm.rank] += len(names)
    return time.monotonic() - start


class RankWorker:
    """One rank's part of a run over a folder."""

    def __init__(self, comm: Communicator, run_spec: RunSpec, graph: Graph) -> None:
        self._rank, self._run_spec = comm.rank, run_spec
        self._inputs = [
            each.maker for each in graph.values if isinstance(each.maker, InputDeclaration)
        ]
        if len(names := sorted({declared.name for declared in self._inputs})) != 1:
            raise GraphError(
                f"the inputs of {run_spec.source} are: {', '.join(names) or 'none'}; "
                "allowed: one, which takes a file's bytes or a list of such"
            )
        self._capacities = comm.all_gather_object(len(self._inputs))
        self._is_list = self._inputs[0].position is not None
        options = run_spec.options
        if not self._is_list and run_spec.images % sum(self._capacities):
            # Some ranks have no file in the last batch, and only this policy lets them take part.
            options = options._replace(on_error="skip")
        self._program = graph.compile(comm, views=True, **options._asdict())
        self._spec = self._program.plan.inputs[0].spec
        if self._spec.dtype != np.uint8 or len(self._spec.shape) != 1:
            raise GraphError(
                f"input {names[0]} of {run_spec.source} is {self._spec}; allowed: a file's bytes, "
                'declared with the shape (Dim(max=4 << 20),) or the like and "uint8"'
            )
        self._saved = outputs_to_save(self._program.plan, comm)

    def shares(self) -> Iterator[Sequence[str]]:
        """As many on every rank, though the last may be empty: the others need it to call."""
        names = self._run_spec.names()
        while batch := list(islice(names, sum(self._capacities))):
            yield distribute(batch, self._capacities)[self._rank]

    def run(self, names: Sequence[str]) -> tuple[Results, dict[str, str]]:
        """Also returns why files were skipped, by name."""
        skipped: dict[str, str] = {}
        files = [self._read(name, skipped) for name in names]
        name_of = {
            declared.label: name for declared, name in zip(self._inputs, names, strict=False)
        }
        argument = files if self._is_list else next(iter(files), None)
        try:
            with self._run_spec.source.explaining():
                results = self._program(**{self._inputs[0].name: argument})
        except PlaitError as error:
            if _is_a_peers(error):
                # As a lost peer it gives way to the error of the rank that can name the file.
                raise PeerLostError(str(error)) from None
            cause = error.__cause__ or error
            labels = cause.inputs if isinstance(cause, InputError) else ()
            culprits = [name_of[label] for label in labels if label in name_of] or names
            error.args = (f"{self._place(culprits)}: {error}",)
            raise
        for labels, reason in results.skipped:
            for label in name_of.keys() & labels:
                self._skip(name_of[label], reason, skipped)
        return results, {name: skipped[name] for name in names if name in skipped}

    def save(self, batch: int, results: Results) -> list[dict[str, Any]]:
        entries = []
        for name, lineage in self._saved.items():
            if self._run_spec.arrays is None or (array := results[name]) is None:
                continue
            file = f"{quote(name, safe='')}-{batch:06}-rank{self._rank}.npy"
            np.save(self._run_spec.arrays / file, array, allow_pickle=False)
            entry = {"output": name, "path": file, "dtype": str(array.dtype), "shape": array.shape}
            entries.append(entry | lineage._asdict())
        return entries

    def _read(self, name: str, skipped: dict[str, str]) -> bytes | None:
        try:
            return read_bounded(self._run_spec.folder / name, self._spec.max_bytes)
        except InputError as error:
            self._skip(name, str(error), skipped)
            return None

    def _skip(self, name: str, reason: str, skipped: dict[str, str]) -> None:
        if self._run_spec.options.on_error == "raise":
            raise InputError(f"{self._place([name])}: {reason}")
        skipped.setdefault(name, reason)

    def _place(self, names: Sequence[str]) -> str:
        if len(names) == 1:
            return str(self._run_spec.folder / names[0])
        files = f"from {names[0]} to {names[-1]}" if names else "with no file"
        return f"rank {self._rank}'s batch {files}"


def _is_a_peers(error: PlaitError) -> bool:
    if isinstance(error, GraphError | InputError):
        return error.peer is not None
    return isinstance(error, PeerLostError)
