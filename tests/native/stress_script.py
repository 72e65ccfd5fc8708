"""Scripts for the native stress program: calls bound by the real planner, and NumPy's results."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
from plait._runtime.planning.binder import Counts

from plait import _core
from plait._runtime.planning import planner
from plait._runtime.settings import Settings
from plait.algorithms import ALGORITHMS
from plait.algorithms.catalog import PAIRWISE
from plait.algorithms.topology import Topology
from plait.plan import Buffer, Collective
from plait.plan.collective import REDUCING, ROOTED

CHUNK_BYTES = 128
FLAGS, PIPE_BYTES = 64, 16384


def listed(values, flatten=lambda value: [value]):
    return [len(values), *(number for value in values for number in flatten(value))]


def binding_numbers(program, block_bytes, place_offsets, *sizes):
    return [1, *program, *listed(block_bytes), *listed(place_offsets), *map(int, sizes)]


def program_numbers(steps, operands, stream_ends, chunks):
    return [*listed(steps, list), *listed(operands, list), *listed(stream_ends), chunks]


def call_numbers(
    signature, _description, staged, direct, needs, _kernel, _divisor, sent, expected, *_shapes
):
    return [1, signature >> 1, *staged, *(direct or [0]), *needs, *listed(sent), *listed(expected)]


class Script:
    def __init__(self, ranks, hosts=1, chunk_bytes=CHUNK_BYTES):
        self.ranks = ranks
        groups = tuple(rank % hosts for rank in range(ranks))
        self.topology = Topology(groups, groups, crowding=2, cache_bytes=chunk_bytes)
        self.half_bytes = min(64 * chunk_bytes, 1 << 19)
        self.actions = [[] for _ in range(ranks)]

    def collective(self, name, algorithm, rng, limit=700):
        ranks = self.ranks
        root = int(rng.integers(ranks)) if name in ROOTED else None
        collective = Collective(name, ranks, root=root)
        sizes = tuple(rng.integers(limit, size=collective.blocks).tolist())
        relays = name == "all_to_all" and algorithm not in PAIRWISE[name]
        if relays:  # the ranks in between must know every block's size
            sizes = sizes[:1] * len(sizes)
        data = {
            (rank, block): rng.integers(256, size=size, dtype=np.uint8)
            for block, size in enumerate(sizes)
            for rank in collective.contributors(block)
        }
        all_shared = rng.random() < 0.6
        for rank in range(ranks):
            counts = Counts(sizes if len(sizes) > 1 else sum(sizes))
            if relays:
                counts = Counts(sizes[0])
            elif name == "all_to_all":
                counts = Counts(sizes[rank * ranks : (rank + 1) * ranks], sizes[rank::ranks])
            op = "sum" if name in REDUCING else None
            spec = planner.CallSpec(name, counts, np.dtype("uint8"), op, root, algorithm)
            given = [data[rank, block] for block in collective.blocks_in(rank, Buffer.INPUT)]
            expected = [
                sum(data[each, block] for each in collective.contributors(block))
                for block in collective.blocks_in(rank, Buffer.OUTPUT)
            ]
            numbers = [0, *self.bound(rank, spec), all_shared or rng.random() < 0.5]
            for blocks in (given, expected):
                numbers += listed([byte for block in blocks for byte in block.tolist()])
            self.actions[rank].append(numbers)

    def bound(self, rank, spec):
        layout = SimpleNamespace(flags=FLAGS, half_bytes=self.half_bytes)
        recorders = {"Program": program_numbers, "Binding": binding_numbers, "Call": call_numbers}
        with (
            mock.patch.multiple(_core, **recorders),
            mock.patch.object(planner, "_program", planner._program.__wrapped__),
            mock.patch.object(planner, "_staged_program", planner._staged_program.__wrapped__),
        ):
            return planner.Planner(rank, self.topology, Settings(), layout).bound(spec)[0]

    def batch(self, rank, items):
        """An item is (sends, peer, tag, seed, size); the seed and size give its content."""
        self.actions[rank].append([*listed(items, list), 0])

    def random_batch(self, rng):
        sends, receives = ([[] for _ in range(self.ranks)] for _ in range(2))
        for seed in range(rng.integers(1, 8)):
            sender, receiver, tag = rng.integers((self.ranks, self.ranks, 2)).tolist()
            size = rng.choice([0, 1, 5000, 20_000, 70_000])
            sends[sender].append((1, receiver, tag, seed, size))
            receives[receiver].append((0, sender, tag, seed, size))
        for rank, (sent, received) in enumerate(zip(sends, receives, strict=True)):
            if sent or received:
                self.batch(rank, sent + received if rng.random() < 0.5 else received + sent)

    def save(self, path):
        numbers = [self.ranks, FLAGS, self.half_bytes, PIPE_BYTES, *listed(self.topology.hosts)]
        numbers += listed(self.actions, lambda actions: listed(actions, list))
        path.write_text(" ".join(str(int(number)) for number in numbers))
        return path


def mixed_script(ranks, seed, hosts=1):
    """Every algorithm, back to back in a random order, with batches in between."""
    rng, script = np.random.default_rng(seed), Script(ranks, hosts)
    calls = [(name, each) for name, names in ALGORITHMS.items() for each in names]
    for index in rng.permutation(len(calls)):
        script.collective(*calls[index], rng)
        if rng.random() < 0.3:
            script.random_batch(rng)
    return script


def large_script(ranks, hosts, plan):
    """Steps that threads split, writes that sockets take in parts, held copies, several streams."""
    rng, script = np.random.default_rng(0), Script(ranks, hosts, chunk_bytes=80_000)
    calls = [("all_reduce", "one_shot"), ("all_reduce", "ring"), ("all_gather", "mesh")]
    for call in (*calls, (plan.collective.name, plan)):
        script.collective(*call, rng, limit=200_000)
    return script
