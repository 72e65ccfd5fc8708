"""What an operator is. Plait's own and a user's are written alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np

from plait.graph.errors import GraphError
from plait.graph.spec import Spec

if TYPE_CHECKING:
    from plait import Communicator

Array = np.ndarray[Any, Any]
Lane = Literal["decode", "pixel", "communication"]
LANES: tuple[Lane, ...] = get_args(Lane)


class World(NamedTuple):
    """The rank that a graph is compiled for."""

    rank: int = 0
    ranks: int = 1


class Context:
    """One node's share of the arena, and what else it needs to run."""

    def __init__(
        self, spec: Spec, memory: Array, workspace: Array, comm: "Communicator | None"
    ) -> None:
        self.spec = spec  # of the output
        self.workspace = workspace  # bytes; they keep nothing from one run to the next
        self.comm = comm  # None without a communicator: there is then one rank
        # For a collective: every rank's shape of the first operand, or None where it is missing.
        self.shapes: list[tuple[int, ...] | None] = []
        self.operands: list[Spec] = []  # as `infer` saw them
        # For an operator that `is_random`. The program seeds it anew before each run.
        self.random = Random(0)
        self._memory = memory
        self._last: Array | None = None

    def in_arena(self, array: Array) -> bool:
        """A graph's input is not: it stays in the caller's memory, which no peer can read."""
        return array.base is self._memory.base

    def output(self, shape: Sequence[int]) -> Array:
        """The array to write the result to, in this run's shape. It holds old bytes."""
        shape = tuple(shape)
        if self._last is None or self._last.shape != shape:
            if not self.spec.admits(shape):
                raise GraphError(f"its output of shape {shape} is outside the planned {self.spec}")
            self._last = np.ndarray(shape, self.spec.dtype, self._memory)
        return self._last

    def settle(self, result: object) -> Array | None:
        """What an operator returned, checked and in its place: later steps trust its bounds."""
        if result is None and self.spec.optional:
            return None
        if result is self._last and self._last is not None:
            return self._last
        if not isinstance(result, np.ndarray | np.generic):
            raise GraphError(f"it returned {result!r:.60}; allowed: an array of {self.spec}")
        if result.dtype != self.spec.dtype or not self.spec.admits(result.shape):
            raise GraphError(
                f"it returned {result.dtype}{list(result.shape)}, but was planned as "
                f"{self.spec}; its infer must describe the result"
            )
        out = self.output(result.shape)
        np.copyto(out, result)
        return out


class Operator(ABC):
    """An operation of a graph.

    Holds an operation's attributes, and no state of a run: programs and threads may share it.
    """

    name: str
    lane: ClassVar[Lane] = "pixel"
    # Otherwise it does not run when an operand is missing, and its result is missing too.
    takes_missing: ClassVar[bool] = False
    # It draws from `context.random`, and from nothing else.
    is_random: bool = False

    def refusal(self, operands: Sequence[Spec], world: World) -> str | None:
        """Why it cannot take these operands, if it cannot."""
        return None

    @abstractmethod
    def infer(self, operands: Sequence[Spec], world: World) -> Spec:
        """Bounds that hold for the output of every run. The operands have passed `refusal`."""

    def workspace_bytes(self, operands: Sequence[Spec], world: World) -> int:
        return 0

    @abstractmethod
    def run(self, context: Context, *operands: Any) -> Array | None:
        """Fill `context.output(shape)` and return it, or return None for a missing result.

        Operands are dense arrays, which it must not change. Bad data raises `InputError`.
        """

    def fused(self, producer: "Operator", operands: Sequence[Spec]) -> "Operator | None":
        """One operator that does `producer`, on these operands of its own, and then this.

        It is asked only if this has one operand, which nothing else uses.
        """
        return None

    def signature(self, operands: Sequence[Spec]) -> str:
        """For the communication lane: all that the ranks must agree on, in words."""
        return f"{self.name}({', '.join(map(str, operands))})"
