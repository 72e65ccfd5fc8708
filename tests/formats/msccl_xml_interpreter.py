"""A slow judge of small schedules that shares nothing with the reader or the prover.

It works step by step and chunk by chunk, with each step's whole past as a set. It does not merge
`re` steps, so their counts must agree, and it takes a step's number from its position.
"""

from collections import Counter, defaultdict

RECEIVING = {"r", "rcs", "rrs", "rrc", "rrcs"}
SENDING = {"s", "rcs", "rrs", "rrcs"}
READING = {"s", "rrs", "rrc", "rrcs", "cpy", "re"}
WRITING = {"r", "rcs", "rrc", "rrcs", "cpy", "re"}


class FaultError(Exception):
    pass


def first_fault(xml, in_place, root=1):
    try:
        Run(xml, in_place, root)
    except FaultError as fault:
        return str(fault)
    return None


class Run:
    def __init__(self, xml, in_place, root):
        self.xml, self.in_place, self.root, self.ranks = xml, in_place, root, len(xml.gpus)
        self.share = xml.chunks // self.ranks
        self.sizes = {
            "i": self.share if xml.coll == "allgather" else xml.chunks,
            "o": self.share if xml.coll == "reducescatter" else xml.chunks,
            "s": xml.scratch,
        }
        self.steps = {
            (rank, number, position): each
            for rank, blocks in enumerate(xml.gpus)
            for number, block in enumerate(blocks)
            for position, each in enumerate(block.steps)
        }
        self.sources = {key: self.cells(key, "src", READING) for key in self.steps}
        self.targets = {key: self.cells(key, "dst", WRITING) for key in self.steps}
        self.senders = self.pair()
        self.pasts = self.order()
        for key, each in self.steps.items():
            if each["type"] == "cpy" and self.sources[key] == self.targets[key]:
                self.sources[key] = self.targets[key] = []
        self.compare(self.evaluate())

    def cell(self, rank, buffer, chunk):
        if not self.in_place or buffer == "s":
            return rank, buffer, chunk
        is_part = self.sizes[buffer] < self.xml.chunks
        return rank, "array", chunk + is_part * rank * self.share

    def cells(self, key, side, kinds):
        each = self.steps[key]
        buffer, start = each[f"{side}buf"], each[f"{side}off"]
        chunks = range(start, start + each["cnt"]) if each["type"] in kinds else []
        if any(chunk not in range(self.sizes[buffer]) for chunk in chunks):
            raise FaultError("out-of-bounds")
        return [self.cell(key[0], buffer, chunk) for chunk in chunks]

    def pair(self):
        sends, receives = defaultdict(list), defaultdict(list)
        for key, each in self.steps.items():
            block = self.xml.gpus[key[0]][key[1]]
            if each["type"] in SENDING:
                sends[key[0], block.send, block.chan].append(key)
            if each["type"] in RECEIVING:
                receives[block.recv, key[0], block.chan].append(key)
        senders = {}
        for link in {*sends, *receives}:
            sent, taken = ([self.steps[k]["cnt"] for k in end[link]] for end in (sends, receives))
            if sent != taken:
                raise FaultError("unmatched")
            senders.update(zip(receives[link], sends[link], strict=True))
        return senders

    def before(self, key):
        (rank, number, position), each = key, self.steps[key]
        if position:
            yield rank, number, position - 1
        if key in self.senders:
            yield self.senders[key]
        if each["depid"] >= 0:
            later = (k for k in self.steps if k[:2] == (rank, each["depid"]))
            yield next((k for k in later if k[2] >= each["deps"] and self.publishes(k)), "never")

    def publishes(self, key):
        return self.steps[key]["hasdep"] and self.steps[key]["type"] != "nop"

    def order(self):
        pasts, pending = {}, {key: set(self.before(key)) for key in self.steps}
        while pending:
            ready = [key for key, needs in pending.items() if needs <= pasts.keys()]
            if not ready:
                raise FaultError("deadlock")
            for key in ready:
                needs = pending.pop(key)
                pasts[key] = needs.union(*(pasts[need] for need in needs))
        return pasts

    def is_racy(self, reader, cell):
        """For a step, or with None for the end: whether what it finds depends on the order."""
        past = self.pasts.get(reader, self.pasts.keys())
        writers = [key for key in self.pasts if key != reader and cell in self.targets[key]]
        if any(key not in past and reader not in self.pasts[key] for key in writers):
            return True
        before = [key for key in writers if key in past]
        return any(key not in self.pasts[before[-1]] for key in before[:-1])

    def evaluate(self):
        """A race or an unwritten cell adds its name to a value, and counts if a result has that."""
        memory = {
            self.cell(rank, "i", chunk): Counter([(rank, chunk)])
            for rank in range(self.ranks)
            for chunk in range(self.sizes["i"])
            if self.xml.coll != "broadcast" or rank == self.root
        }

        def read(reader, cell):
            value = memory.get(cell, Counter(["uninitialized"]))
            return value + Counter(["race"] * self.is_racy(reader, cell))

        values = {}
        for key in self.pasts:
            sources, targets = self.sources[key], self.targets[key]
            rows = [sources, targets if self.steps[key]["type"] == "re" else []]
            operands = [[read(key, cell) for cell in row] for row in rows if row]
            if key in self.senders:
                operands.append(values[self.senders[key]])
            if sources != targets and set(sources) & set(targets):
                operands.append([Counter(["race"])] * len(targets))
            values[key] = [sum(column, Counter()) for column in zip(*operands, strict=True)]
            memory.update(zip(targets, values[key], strict=False))
        results = [read(None, cell) for cell in self.results() if cell in memory]
        for fault in ("race", "uninitialized"):
            if any(fault in value for value in results):
                raise FaultError(fault)
        return memory

    def results(self):
        """The outputs, and each input that its caller has not given up for the output."""
        for rank in range(self.ranks):
            has_output = self.xml.coll != "reduce" or rank == self.root
            has_input = self.xml.coll != "broadcast" or rank == self.root
            buffers = "o" * has_output + "i" * (has_input and not (self.in_place and has_output))
            for buffer in buffers:
                yield from (self.cell(rank, buffer, chunk) for chunk in range(self.sizes[buffer]))

    def compare(self, memory):
        everyone = range(self.ranks)
        receivers, chunks = [self.root] if self.xml.coll == "reduce" else everyone, self.sizes["o"]
        if any(
            self.cell(r, "o", chunk) not in memory for r in receivers for chunk in range(chunks)
        ):
            raise FaultError("uninitialized")
        for rank in receivers:
            for chunk in range(chunks):
                peer, part = divmod(chunk, self.share)
                wanted = {
                    "allreduce": [(each, chunk) for each in everyone],
                    "reduce": [(each, chunk) for each in everyone],
                    "broadcast": [(self.root, chunk)],
                    "allgather": [(peer, part)],
                    "reducescatter": [(each, rank * self.share + chunk) for each in everyone],
                    "alltoall": [(peer, rank * self.share + part)],
                }[self.xml.coll]
                if memory[self.cell(rank, "o", chunk)] != Counter(wanted):
                    raise FaultError("wrong-result")
