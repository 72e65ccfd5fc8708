"""Scripts for the native stress program: the real planner's selections, and NumPy's results."""

from types import SimpleNamespace
from unittest import mock

import numpy as np

from plait import _core
from plait._runtime.planning import fitting, planner
from plait._runtime.settings import Settings
from plait.algorithms import ALGORITHMS
from plait.algorithms.catalog import PAIRWISE
from plait.algorithms.topology import Topology
from plait.plan import Buffer, Collective
from plait.plan.collective import REDUCING, ROOTED

CHUNK_BYTES = 128
FLAGS, PIPE_BYTES = 64, 16384
PRIVATE, SHARED, STRIDED = range(3)


def listed(values, flatten=lambda value: [value]):
    return [len(values), *(number for value in values for number in flatten(value))]


def program_numbers(steps, operands, stream_ends, chunks, geometry):
    block_counts, places, own, alias_starts, pairs, slots, units, layout, *traits = geometry
    numbers = [1, *listed(steps, list), *listed(operands, list), *listed(stream_ends), chunks]
    numbers += [*listed(block_counts), *listed(places, list), *listed(own[0]), *listed(own[1])]
    numbers += [*alias_starts, *listed(pairs[0]), *listed(pairs[1]), slots, units]
    return [*numbers, ["either", "separate", "aliased"].index(layout), *traits]


def selection_numbers(staged, direct, direct_needs, direct_needs_equal_blocks, **rest):
    programs = [*staged, *(direct or [0]), *direct_needs, direct_needs_equal_blocks]
    sizes = [rest["chunk_bytes"], rest["layout"].half_bytes, rest["ranks"]]
    return [1, *programs, *sizes, rest["signature"] >> 1]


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
            each, table = (0, sizes) if len(sizes) > 1 else (sum(sizes), ())
            if relays:
                each, table = sizes[0], ()
            elif name == "all_to_all":
                table = sizes[rank * ranks : (rank + 1) * ranks] + sizes[rank::ranks]
            query = planner.Query(name, root, algorithm, block_bytes=max([each, *table]))
            given = [data[rank, block] for block in collective.blocks_in(rank, Buffer.INPUT)]
            stop = {"scan": rank + 1, "exscan": rank}.get(name, ranks)
            expected = [
                sum(data[each, block] for each in collective.contributors(block) if each < stop)
                for block in collective.blocks_in(rank, Buffer.OUTPUT)
            ]
            memory = SHARED if all_shared else rng.choice([PRIVATE, SHARED, STRIDED])
            numbers = [0, *self.selection(rank, query), each, *listed(table)]
            numbers += [name in REDUCING, memory]
            for blocks in (given, expected):
                numbers += listed([byte for block in blocks for byte in block.tolist()])
            self.actions[rank].append(numbers)

    def selection(self, rank, query):
        layout = SimpleNamespace(flags=FLAGS, half_bytes=self.half_bytes)
        recorders = {"Program": program_numbers, "Selection": selection_numbers}
        with (
            mock.patch.multiple(_core, **recorders),
            mock.patch.object(fitting, "remembered", fitting.fitted),
        ):
            return planner.Planner(rank, self.topology, Settings(), layout).select(query).native

    def batch(self, rank, items, memory=PRIVATE):
        """An item is (sends, peer, tag, seed, size); the seed and size give its content."""
        self.actions[rank].append([*listed(items, list), 0, memory])

    def random_batch(self, rng):
        sends, receives = ([[] for _ in range(self.ranks)] for _ in range(2))
        for seed in range(rng.integers(1, 8)):
            sender, receiver, tag = rng.integers((self.ranks, self.ranks, 2)).tolist()
            size = rng.choice([0, 1, 5000, 20_000, 70_000, 140_000])
            sends[sender].append((1, receiver, tag, seed, size))
            receives[receiver].append((0, sender, tag, seed, size))
        for rank, (sent, received) in enumerate(zip(sends, receives, strict=True)):
            if sent or received:
                items = sent + received if rng.random() < 0.5 else received + sent
                self.batch(rank, items, rng.choice([PRIVATE, STRIDED]))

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
