"""Runs an MSCCL XML file on arrays. It shares nothing with Plait's reader or writer.

A message moves only when its sender and its receiver have both come to it, as if FIFOs had no room
at all, so a file that finishes here cannot hang on a full one.
"""

from collections import deque
from xml.etree import ElementTree

import numpy as np


class Block:
    def __init__(self, rank, element):
        self.rank = rank
        self.id, self.send, self.recv, self.chan = (
            int(element.get(name)) for name in ("id", "send", "recv", "chan")
        )
        self.steps = deque(
            {name: text if text.isalpha() else int(text) for name, text in step.items()}
            for step in element
        )
        self.published = {}  # for each step, the hops on the longest chain of steps before it
        self.hops = 0


class Run:
    """`outputs`, the `traffic` in chunks from rank to rank, and the `depth` of happens-before."""

    def __init__(self, path, inputs, in_place, seed=0):
        self.algo = algo = ElementTree.parse(path).getroot()
        self.chunks = int(algo.get("nchunksperloop"))
        self.memory = [self._buffers(gpu, inputs, in_place) for gpu in algo]
        self.gpus = [[Block(rank, tb) for tb in gpu] for rank, gpu in enumerate(algo)]
        self.traffic = np.zeros((len(algo), len(algo)), int)
        blocks = [block for gpu in self.gpus for block in gpu]
        self.receivers = {(each.recv, each.rank, each.chan): each for each in blocks}
        random = np.random.default_rng(seed)
        while busy := [block for block in blocks if block.steps]:
            moved = False
            for index in random.permutation(len(busy)):
                while self._advance(busy[index]):
                    moved = True
            assert moved, "deadlock"
        self.depth = max((block.hops for block in blocks), default=0)
        self.outputs = [memory["o"].ravel() for memory in self.memory]

    def _buffers(self, gpu, inputs, in_place):
        rank = int(gpu.get("id"))
        sizes = {name: int(gpu.get(f"{name}_chunks")) for name in "ios"}
        width = len(inputs[rank]) // sizes["i"]
        buffers = {name: np.full((size, width), np.nan) for name, size in sizes.items()}
        if in_place:
            small, large = sorted("io", key=sizes.get)
            start = rank * sizes[small] % self.chunks
            buffers[small] = buffers[large][start : start + sizes[small]]
        buffers["i"][:] = inputs[rank].reshape(-1, width)
        return buffers

    def _is_ready(self, block):
        if not block.steps:
            return False
        if (step := block.steps[0])["depid"] < 0:
            return True
        hops = self.gpus[block.rank][step["depid"]].published.get(step["deps"])
        block.hops = max(block.hops, hops or 0)
        return hops is not None

    def _range(self, block, side):
        step = block.steps[0]
        start = step[f"{side}off"]
        part = self.memory[block.rank][step[f"{side}buf"]][start : start + step["cnt"]]
        assert start >= 0
        assert len(part) == step["cnt"]
        return part

    def _finish(self, block):
        if (step := block.steps.popleft())["hasdep"]:
            block.published[step["s"]] = block.hops

    def _advance(self, block):
        if not self._is_ready(block) or (kind := block.steps[0]["type"]) in ("r", "rrc"):
            return False
        if kind == "s":
            peer = self.receivers[block.rank, block.send, block.chan]
            if not self._is_ready(peer) or peer.steps[0]["type"] not in ("r", "rrc"):
                return False
            message = self._range(block, "src")
            assert len(message) == peer.steps[0]["cnt"]
            addend = self._range(peer, "src") if peer.steps[0]["type"] == "rrc" else 0
            self._range(peer, "dst")[:] = message + addend
            self.traffic[block.rank, peer.rank] += len(message)
            peer.hops = max(peer.hops, block.hops + 1)
            self._finish(peer)
        elif kind != "nop":
            addend = {"cpy": 0, "re": self._range(block, "dst")}[kind]
            self._range(block, "dst")[:] = self._range(block, "src") + addend
        self._finish(block)
        return True
