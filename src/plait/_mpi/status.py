"""MPI.Status."""

from operator import index
from typing import Any, Self

from plait._mpi.constants import ANY_SOURCE, ANY_TAG, UNDEFINED
from plait._mpi.datatype import Datatype
from plait._mpi.error_classes import SUCCESS
from plait._mpi.errors import refusing
from plait._mpi.handle import C_HANDLES, checked
from plait._mpi.predefined_types import BYTE

# The source, the tag and the bytes of a message, and what else its receive has to tell.
Receipt = tuple[int, int, int, Any]
NO_RECEIPT: Receipt = (ANY_SOURCE, ANY_TAG, 0, None)

_FIELDS = ("source", "tag", "error", "count", "cancelled")


class Status:
    """What a receive has taken. `count` is in bytes."""

    __slots__ = (*_FIELDS, "__weakref__")

    source: int
    tag: int
    error: int
    count: int
    cancelled: bool

    def __new__(cls, status: "Status | None" = None) -> Self:
        self = object.__new__(cls)
        self._take(None)
        if status is not None:
            self.__setstate__(checked("status", status, Status).__getstate__())  # type: ignore[type-var]
        return self

    def _take(self, receipt: Receipt | None, cancelled: bool = False) -> None:
        self.source, self.tag, self.count, _ = receipt or NO_RECEIPT
        self.error, self.cancelled = SUCCESS, cancelled

    def Get_source(self) -> int:
        return self.source

    def Get_tag(self) -> int:
        return self.tag

    def Get_error(self) -> int:
        return self.error

    def Is_cancelled(self) -> bool:
        return self.cancelled

    def Set_source(self, source: int) -> None:
        self.source = index(source)

    def Set_tag(self, tag: int) -> None:
        self.tag = index(tag)

    def Set_error(self, error: int) -> None:
        self.error = index(error)

    def Set_cancelled(self, flag: bool) -> None:
        self.cancelled = bool(flag)

    def Get_count(self, datatype: Datatype = BYTE) -> int:
        size = datatype.Get_size()
        if not size:
            return 0
        return UNDEFINED if self.count % size else self.count // size

    def Get_elements(self, datatype: Datatype) -> int:
        found = datatype._type().start_of(self.count)
        return found[1] if found else UNDEFINED

    def Set_elements(self, datatype: Datatype, count: int) -> None:
        self.count = datatype._type().bytes_of(index(count))

    tomemory = refusing("Status.tomemory", C_HANDLES)
    py2f = refusing("Status.py2f", C_HANDLES)
    f2py = staticmethod(refusing("Status.f2py", C_HANDLES))

    def __getstate__(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _FIELDS}

    def __setstate__(self, state: dict[str, int]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), self.__getstate__()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Status):
            return NotImplemented
        return self.__getstate__() == other.__getstate__()
