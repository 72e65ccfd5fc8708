"""Writes MSCCL XML schedules: correct ones of every collective, to check, run and mutate."""

from dataclasses import dataclass, field


def step(kind, src="i-1", dst="o-1", cnt=1, wait=(-1, -1), hasdep=0):
    """An address is a buffer and an offset, as in "s3"."""
    return {
        "type": kind,
        "srcbuf": src[0],
        "srcoff": int(src[1:]),
        "dstbuf": dst[0],
        "dstoff": int(dst[1:]),
        "cnt": cnt,
        "depid": wait[0],
        "deps": wait[1],
        "hasdep": hasdep,
    }


def nop(block=-1, number=-1, hasdep=0):
    return step("nop", cnt=0, wait=(block, number), hasdep=hasdep)


@dataclass
class Block:
    steps: list
    send: int = -1
    recv: int = -1
    chan: int = 0


@dataclass
class Xml:
    coll: str
    chunks: int
    gpus: list  # of lists of blocks
    scratch: int = 0
    header: dict = field(default_factory=dict)
    suits_rccl: bool = True  # it has the attributes that RCCL requires

    def text(self):
        def tag(name, attributes, end=">"):
            return f"<{name} " + " ".join(f'{k}="{v}"' for k, v in attributes.items()) + end

        header = {"name": "test", "proto": "LL", "nchannels": 32, "inplace": 1, "coll": self.coll}
        header |= {"nchunksperloop": self.chunks, "ngpus": len(self.gpus)} | self.header
        if self.suits_rccl:
            header = {
                "outofplace": 1 - header["inplace"],
                "minBytes": 0,
                "maxBytes": 1 << 27,
            } | header
        share = self.chunks // len(self.gpus)
        lines = [tag("algo", header)]
        for rank, blocks in enumerate(self.gpus):
            sizes = {
                "i_chunks": share if self.coll in ("allgather", "gather") else self.chunks,
                "o_chunks": share if self.coll.endswith("scatter") else self.chunks,
                "s_chunks": self.scratch,
            }
            lines.append(tag("gpu", {"id": rank} | sizes))
            for number, block in enumerate(blocks):
                peers = {"send": block.send, "recv": block.recv, "chan": block.chan}
                lines.append(tag("tb", {"id": number} | peers))
                lines += [tag("step", {"s": s} | each, "/>") for s, each in enumerate(block.steps)]
                lines.append("</tb>")
            lines.append("</gpu>")
        return "\n".join([*lines, "</algo>\n"])

    def write(self, folder, name="test.xml"):
        (folder / name).write_text(self.text())
        return folder / name


def ring(ranks, steps_of):
    return [[Block(steps_of(r), (r + 1) % ranks, (r - 1) % ranks)] for r in range(ranks)]


def ring_all_reduce(ranks):
    def steps_of(rank):
        kinds = ["s", *["rrs"] * (ranks - 2), "rrcs", *["rcs"] * (ranks - 2), "r"]
        chunks = [(rank - turn) % ranks for turn in range(len(kinds))]
        return [step(kind, f"i{at}", f"o{at}") for kind, at in zip(kinds, chunks, strict=True)]

    return Xml("allreduce", ranks, ring(ranks, steps_of), header={"outofplace": 1})


def pairs_all_reduce(ranks, width=2):
    """Each rank sums its share from scratch, in merged `re` steps behind a chain of nops."""
    gpus = []
    for rank in range(ranks):
        own, peers = f"i{rank * width}", [peer for peer in range(ranks) if peer != rank]
        sums = [step("re", f"s{slot * width}", own, width) for slot in range(len(peers))]
        sums[0] |= {"depid": len(peers), "deps": 1}
        sums[-1]["hasdep"] = 1
        blocks = [Block([*(nop(block, 1) for block in range(1, len(peers))), *sums])]
        for slot, peer in enumerate(peers):
            steps = [
                step("s", f"i{peer * width}", cnt=width),
                step("r", dst=f"s{slot * width}", cnt=width, hasdep=1),
                step("s", own, cnt=width, wait=(0, 2 * len(peers) - 2)),
                step("r", dst=f"i{peer * width}", cnt=width),
            ]
            blocks.append(Block(steps, peer, peer))
        gpus.append(blocks)
    return Xml("allreduce", ranks * width, gpus, (ranks - 1) * width)


def ring_all_gather(ranks):
    def steps_of(rank):
        kinds = [*["rcs"] * (ranks - 2), "r"]
        passed = [
            step(kind, dst=f"o{(rank - turn) % ranks * 2}", cnt=2)
            for turn, kind in enumerate(kinds, 1)
        ]
        return [step("s", "i0", cnt=2), *passed]

    return Xml("allgather", 2 * ranks, ring(ranks, steps_of))


def ring_reduce_scatter(ranks):
    def steps_of(rank):
        kinds = ["s", *["rrs"] * (ranks - 2), "rrc"]
        return [
            step(kind, f"i{(rank - turn) % ranks * 3}", "o0", 3)
            for turn, kind in enumerate(kinds, 1)
        ]

    return Xml("reducescatter", 3 * ranks, ring(ranks, steps_of), header={"outofplace": 1})


def all_to_all(ranks):
    """It swaps its own two chunks twice, so chunks visit each other's places in the input."""
    gpus = []
    for rank in range(ranks):
        first, second = 2 * rank, 2 * rank + 1
        moves = [(f"i{first}", "s0"), (f"i{second}", f"i{first}")]
        moves += [(f"i{first}", f"o{second}"), ("s0", f"o{first}")]
        blocks = [Block([step("cpy", *move) for move in moves])]
        for peer in set(range(ranks)) - {rank}:
            steps = [step("s", f"i{2 * peer}", cnt=2), step("r", dst=f"o{2 * peer}", cnt=2)]
            blocks.append(Block(steps, peer, peer))
        gpus.append(blocks)
    return Xml("alltoall", 2 * ranks, gpus, 1, {"inplace": 0})


def chain_broadcast(ranks, root=1):
    def steps_of(rank):
        if rank == root:
            return [step("s", "i0", cnt=3), step("cpy", "i0", "o0", 3)]
        return [step("r" if (rank + 1) % ranks == root else "rcs", dst="o0", cnt=3)]

    return Xml("broadcast", 3, ring(ranks, steps_of), header={"outofplace": 1})


def chain_reduce(ranks, root=1):
    def steps_of(rank):
        kind = {root: "rrc", (root + 1) % ranks: "s"}.get(rank, "rrcs")
        return [step(kind, "i0", "o0", 3)]

    return Xml("reduce", 3, ring(ranks, steps_of), header={"outofplace": 1})


GENERATORS = [
    ring_all_reduce,
    pairs_all_reduce,
    ring_all_gather,
    ring_reduce_scatter,
    all_to_all,
    chain_broadcast,
    chain_reduce,
]
