"""What an algorithm must compute. Its chunks' conditions decide that, and its name does not."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from plait._formats.sccl.document import Algorithm
from plait.plan import Buffer, Collective
from plait.plan.collective import COLLECTIVES, CUSTOM, ROOTED, SPLITTING

# By address, in rising order: the chunks that are summed there, as a bit for each.
Holdings = dict[int, int]


class Purpose(NamedTuple):
    collective: Collective
    inputs: list[Holdings]  # by rank
    outputs: list[Holdings]


def purpose_of(algorithm: Algorithm) -> Purpose:
    ranks, parts = algorithm.collective.nodes, algorithm.instance.chunks
    inputs: list[Holdings] = [defaultdict(int) for _ in range(ranks)]
    outputs: list[Holdings] = [defaultdict(int) for _ in range(ranks)]
    sharers = Counter[int]()
    for chunk in algorithm.collective.chunks:
        bit = 1 << sharers[chunk.addr]
        sharers[chunk.addr] += 1
        for holdings, holders in ((inputs, chunk.pre), (outputs, chunk.post)):
            for rank in holders:
                holdings[rank][chunk.addr] |= bit

    def cut(holdings: Holdings) -> Holdings:
        return {at * parts + n: holdings[at] for at in sorted(holdings) for n in range(parts)}

    inputs, outputs = list(map(cut, inputs)), list(map(cut, outputs))
    for collective in _candidates(inputs, outputs):
        wanted = list(outputs)
        if collective.name == "broadcast" and collective.root is not None:
            wanted[collective.root] = {}  # In Plait the root has no output.
        if _fits(purpose := Purpose(collective, inputs, wanted)):
            return purpose
    sizes = tuple(map(len, inputs + outputs))
    return Purpose(
        Collective(CUSTOM, ranks, 1, None, "uniform", "separate", sizes), inputs, outputs
    )


def _candidates(inputs: list[Holdings], outputs: list[Holdings]) -> Iterator[Collective]:
    ranks, largest = len(inputs), max(map(len, inputs))
    for name in COLLECTIVES:
        sides = inputs if name in ("broadcast", "scatter") else outputs
        root = max(range(ranks), key=lambda rank: len(sides[rank])) if name in ROOTED else None
        if chunks := largest // (ranks if name in SPLITTING else 1):
            yield Collective(name, ranks, chunks, root, "uniform", "separate")


def _fits(purpose: Purpose) -> bool:
    collective, inputs, outputs = purpose
    for buffer, holdings in ((Buffer.INPUT, inputs), (Buffer.OUTPUT, outputs)):
        if any(collective.size(rank, buffer) != len(own) for rank, own in enumerate(holdings)):
            return False
    given = [list(own.items()) for own in inputs]
    for rank, own in enumerate(outputs):
        wanted = list(own.items())
        for start, length, contributors, input_start in collective.requirements(rank):
            for unit in range(length):
                address, missing = wanted[start + unit]
                for contributor in contributors:
                    its_address, bits = given[contributor][input_start + unit]
                    if its_address != address or bits & ~missing:
                        return False
                    missing ^= bits
                if missing:
                    return False
    return True
