"""MPI.Op."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from plait import _core
from plait._mpi.datatype import Datatype
from plait._mpi.error_classes import ERR_OP
from plait._mpi.handle import Handle, constant
from plait._mpi.memory import buffer

OF_THE_USER, WITHOUT_KERNEL = 0, -1


class OpState(NamedTuple):
    index: int  # type: ignore[assignment]  # of _core.OPS, or one of the two above
    function: Callable[..., Any] | None
    commutes: bool = True


class Op(Handle, error_class=ERR_OP):
    """A reduction. Calling it combines two objects."""

    __slots__ = ()
    _null = OpState(WITHOUT_KERNEL, None)

    @classmethod
    def Create(cls, function: Callable[[Any, Any, Any], Any], commute: bool = False) -> Self:
        """`function(a, b, datatype)` puts a op b into the buffer b. For objects it returns that."""
        return cls._of(OpState(OF_THE_USER, function, bool(commute)))

    def __call__(self, x: Any, y: Any, /) -> Any:
        index, function, _ = self._state
        if function is None:
            raise ValueError("OP_NULL cannot be called")
        return function(x, y, None) if index == OF_THE_USER else function(x, y)

    def Is_commutative(self) -> bool:
        return self._live().commutes  # type: ignore[no-any-return]

    is_commutative = property(Is_commutative)
    is_predefined = property(lambda self: self._state.index != OF_THE_USER)

    def Reduce_local(self, inbuf: Any, inoutbuf: Any) -> None:
        if self.is_predefined:
            return _core.mpi_reduce_local(inbuf, inoutbuf, self)
        first, count, state = _core.mpi_read(inbuf, False)
        second, other_count, other_state = _core.mpi_read(inoutbuf, True)
        if (count, state.shape.basics) != (other_count, other_state.shape.basics):
            raise ValueError("inbuf and inoutbuf differ in their count or datatype")
        if nbytes := count * state.extent:
            operands = (buffer.fromaddress(address, nbytes) for address in (first, second))
            self._state.function(*operands, Datatype._of(state))
        return None

    def _reduce_own(self) -> tuple[Any, ...]:
        return type(self).Create, self._state[1:]


def _first_of(is_better: Callable[[Any, Any], bool]) -> Callable[[Any, Any], tuple[Any, Any]]:
    def choose(x: Any, y: Any) -> tuple[Any, Any]:
        (u, i), (v, j) = x, y
        return (v, j) if not is_better(u, v) and (is_better(v, u) or j < i) else (u, i)

    return choose


def _predefined(name: str, kernel: str, function: Callable[[Any, Any], Any]) -> Op:
    index = _core.OPS.index(kernel) if kernel else WITHOUT_KERNEL
    return constant(name, Op._of(OpState(index, function, bool(kernel))))


OP_NULL = constant("OP_NULL", Op())
MAX = _predefined("MAX", "max", max)
MIN = _predefined("MIN", "min", min)
SUM = _predefined("SUM", "sum", operator.add)
PROD = _predefined("PROD", "prod", operator.mul)
LAND = _predefined("LAND", "land", lambda x, y: bool(x) and bool(y))
LOR = _predefined("LOR", "lor", lambda x, y: bool(x) or bool(y))
LXOR = _predefined("LXOR", "lxor", lambda x, y: bool(x) != bool(y))
BAND = _predefined("BAND", "and", operator.and_)
BOR = _predefined("BOR", "or", operator.or_)
BXOR = _predefined("BXOR", "xor", operator.xor)
MAXLOC = _predefined("MAXLOC", "maxloc", _first_of(operator.gt))
MINLOC = _predefined("MINLOC", "minloc", _first_of(operator.lt))
REPLACE = _predefined("REPLACE", "", lambda x, y: y)
NO_OP = _predefined("NO_OP", "", lambda x, y: x)
