"""The collectives of torch.distributed that a case file may name.

A case gives one tensor. It is the pattern of each piece that a rank sends, so the case suits any
number of ranks. Every piece differs from every other, so one that goes astray is seen.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from plait.testkit.cases.inputs import InputDataset
from plait.testkit.errors import CaseError

NAMESPACE = "torch.distributed."
OPS = ("sum", "product", "min", "max", "avg", "band", "bor", "bxor")
OP_ALIASES = {"prod": "product", "and": "band", "or": "bor", "xor": "bxor"}
ROOT_NAMES = ("root", "src", "dst")

Tensors = list[torch.Tensor]


class Collective:
    def __init__(self, name: str, inputs: InputDataset) -> None:
        """Replaces the inputs with this rank's pieces."""
        word = name.removeprefix(NAMESPACE)
        if word not in COLLECTIVES:
            allowed = ", ".join(COLLECTIVES)
            raise CaseError(f"the case's name {name!r} is no collective; allowed: {allowed}")
        if not dist.is_initialized():
            raise CaseError(f"{name} needs a node with ranks, such as dist:gloo")
        self._run, is_split = COLLECTIVES[word]
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        named = {key: x for key, x in inputs.kwargs.items() if not isinstance(x, torch.Tensor)}
        patterns = [*inputs.args, *(x for key, x in inputs.kwargs.items() if key not in named)]
        is_one_tensor = len(patterns) == 1 and isinstance(patterns[0], torch.Tensor)
        if not is_one_tensor or named.keys() - {"op", *ROOT_NAMES}:
            raise CaseError(f"{name} takes one tensor, and by name op and root (or src or dst)")
        self.op = _reduce_op(named.get("op", "sum"))
        self.root = int(next((named[key] for key in ROOT_NAMES if key in named), 0))
        count = self.size if is_split else 1
        pieces = [_varied(patterns[0], self.rank * count + index) for index in range(count)]
        inputs.args, inputs.kwargs = [torch.stack(pieces) if is_split else pieces[0]], named

    def __call__(self, x: torch.Tensor) -> Any:
        return self._run(self, x)

    def all_reduce(self, x: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(x, self.op)
        return x

    def reduce(self, x: torch.Tensor) -> torch.Tensor | None:
        dist.reduce(x, self.root, self.op)
        return x if self.rank == self.root else None  # Elsewhere it is not defined.

    def broadcast(self, x: torch.Tensor) -> torch.Tensor:
        dist.broadcast(x, self.root)
        return x

    def all_gather(self, x: torch.Tensor) -> Tensors:
        dist.all_gather(received := self._room(x), x)
        return received

    def all_gather_into_tensor(self, x: torch.Tensor) -> torch.Tensor:
        received = x.new_zeros(self.size, *x.shape)
        dist.all_gather_into_tensor(received.view(-1), x.view(-1))
        return received

    def gather(self, x: torch.Tensor) -> Tensors | None:
        dist.gather(x, received := self._room(x) if self.rank == self.root else None, self.root)
        return received

    def scatter(self, x: torch.Tensor) -> torch.Tensor:
        sent = list(x) if self.rank == self.root else None
        dist.scatter(received := torch.zeros_like(x[0]), sent, self.root)
        return received

    def reduce_scatter(self, x: torch.Tensor) -> torch.Tensor:
        dist.reduce_scatter(received := torch.zeros_like(x[0]), list(x), self.op)
        return received

    def reduce_scatter_tensor(self, x: torch.Tensor) -> torch.Tensor:
        received = torch.zeros_like(x[0])
        dist.reduce_scatter_tensor(received.view(-1), x.view(-1), self.op)
        return received

    def all_to_all(self, x: torch.Tensor) -> Tensors:
        dist.all_to_all(received := self._room(x[0]), list(x))
        return received

    def all_to_all_single(self, x: torch.Tensor) -> torch.Tensor:
        dist.all_to_all_single(received := torch.zeros_like(x), x)
        return received

    def batch_isend_irecv(self, x: torch.Tensor) -> torch.Tensor:
        """Each rank sends to the next, round a ring."""
        received = torch.zeros_like(x)
        send = dist.P2POp(dist.isend, x, (self.rank + 1) % self.size)
        receive = dist.P2POp(dist.irecv, received, (self.rank - 1) % self.size)
        for work in dist.batch_isend_irecv([send, receive]):
            work.wait()
        return received

    def _room(self, piece: torch.Tensor) -> Tensors:
        return [torch.zeros_like(piece) for _ in range(self.size)]


# With each, whether a rank has a piece for every peer.
COLLECTIVES: dict[str, tuple[Callable[[Collective, torch.Tensor], Any], bool]] = {
    "all_reduce": (Collective.all_reduce, False),
    "reduce": (Collective.reduce, False),
    "broadcast": (Collective.broadcast, False),
    "all_gather": (Collective.all_gather, False),
    "all_gather_into_tensor": (Collective.all_gather_into_tensor, False),
    "gather": (Collective.gather, False),
    "scatter": (Collective.scatter, True),
    "reduce_scatter": (Collective.reduce_scatter, True),
    "reduce_scatter_tensor": (Collective.reduce_scatter_tensor, True),
    "all_to_all": (Collective.all_to_all, True),
    "all_to_all_single": (Collective.all_to_all_single, True),
    "batch_isend_irecv": (Collective.batch_isend_irecv, False),
}


def _reduce_op(text: object) -> Any:
    word = str(text).rpartition(".")[2].lower()
    if (word := OP_ALIASES.get(word, word)) not in OPS:
        raise CaseError(f"op is {text!r}; allowed: {', '.join(OPS)}")
    return getattr(dist.ReduceOp, word.upper())


def _varied(pattern: torch.Tensor, number: int) -> torch.Tensor:
    """Rotated by `number`, which is also added, so that even a constant differs."""
    rotated = pattern.detach().flatten().roll(number).view(pattern.shape)
    return rotated ^ bool(number % 2) if pattern.dtype == torch.bool else rotated + number
