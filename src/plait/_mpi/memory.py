"""MPI.buffer, and the constants that stand for a buffer."""

import ctypes
from operator import index
from typing import Any, ClassVar, Self

import numpy as np

from plait import _core
from plait._mpi import exports


class _Placeholder:
    """It is given in the place of a buffer."""

    _name: ClassVar[str]
    _address: ClassVar[int]
    _only: ClassVar[Any] = None

    def __new__(cls) -> Self:
        if cls._only is None:
            cls._only = super().__new__(cls)
        return cls._only  # type: ignore[no-any-return]

    def __int__(self) -> int:
        return self._address

    def __bool__(self) -> bool:
        return bool(self._address)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, int) and other == self._address)

    def __hash__(self) -> int:
        return self._address

    def __reduce__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return self._name


class BottomType(_Placeholder):
    _name, _address = "BOTTOM", 0

    def __index__(self) -> int:
        return 0


class InPlaceType(_Placeholder):
    _name, _address = "IN_PLACE", 1


class BufferAutomaticType(_Placeholder):
    _name, _address = "BUFFER_AUTOMATIC", 2


BOTTOM, IN_PLACE, BUFFER_AUTOMATIC = BottomType(), InPlaceType(), BufferAutomaticType()


class buffer(_core.MpiMemory):
    """Contiguous bytes."""

    format, itemsize = "B", 1

    def __init__(self, buf: Any = BOTTOM, /) -> None:
        super().__init__()
        self.obj: Any = None
        self._owner: Any = None  # None if the memory is known only by its address
        if not isinstance(buf, _Placeholder):
            found = exports.find_memory(buf, False)
            self._point_at(found.address, found.nbytes, found.readonly)
            self.obj, self._owner = buf, found.owner

    @staticmethod
    def allocate(nbytes: int, clear: bool = False) -> "buffer":
        if index(nbytes) < 0:
            raise ValueError(f"nbytes is {nbytes}; allowed: 0 or more")
        return buffer(np.zeros(nbytes, np.uint8) if clear else np.empty(nbytes, np.uint8))

    @staticmethod
    def frombuffer(obj: Any, readonly: bool = False) -> "buffer":
        result = buffer(obj)
        return result.toreadonly() if readonly else result

    @staticmethod
    def fromaddress(address: int, nbytes: int, readonly: bool = False) -> "buffer":
        if index(nbytes) < 0 or (nbytes and not address):
            raise ValueError(f"{nbytes} bytes at address {address} are no buffer")
        result = buffer()
        result._point_at(index(address), index(nbytes), bool(readonly))
        return result

    def cast(self, format: str, shape: Any = ...) -> memoryview:
        view: Any = memoryview(self)
        return view.cast(format) if shape is ... else view.cast(format, shape)  # type: ignore[no-any-return]

    def tobytes(self, order: str | None = None) -> bytes:
        return memoryview(self).tobytes()

    def toreadonly(self) -> "buffer":
        return self._part(0, self.nbytes, True)

    def release(self) -> None:
        self._point_at(0, 0, False)
        self.obj = self._owner = None

    def _part(self, start: int, nbytes: int, readonly: bool) -> "buffer":
        part = self.fromaddress(self.address + start, nbytes, readonly)
        part.obj, part._owner = self.obj, self._owner
        return part

    def _range(self, item: slice) -> tuple[int, int]:
        start, stop, step = item.indices(self.nbytes)
        if step != 1:
            raise IndexError("a buffer's slice cannot have a step")
        return start, max(stop - start, 0)

    def __len__(self) -> int:
        return self.nbytes

    def __getitem__(self, item: Any, /) -> Any:
        if isinstance(item, slice):
            return self._part(*self._range(item), self.readonly)
        return memoryview(self)[index(item)]

    def __setitem__(self, item: Any, value: Any, /) -> None:
        if self.readonly:
            raise TypeError("the buffer is read-only")
        if not isinstance(item, slice):
            memoryview(self)[index(item)] = value
            return
        start, nbytes = self._range(item)
        if isinstance(value, int):
            ctypes.memset(self.address + start, value, nbytes)
        elif (source := buffer(value)).nbytes == nbytes:
            ctypes.memmove(self.address + start, source.address, nbytes)
        else:
            raise ValueError(f"the value has {source.nbytes} bytes; allowed: {nbytes}")

    def __delitem__(self, item: Any, /) -> None:
        raise NotImplementedError("a buffer's items cannot be deleted")


def encloses(owner: Any, low: int, high: int) -> bool:
    """Whether these addresses may lie in the memory of which the owner is a view."""
    while True:
        if isinstance(owner, np.ndarray) and owner.flags.owndata:
            start, end = np.lib.array_utils.byte_bounds(owner)
            return start <= low and high <= end
        if isinstance(owner, np.ndarray):
            owner = owner.base
        elif isinstance(owner, memoryview | buffer):
            owner = owner.obj
        elif isinstance(owner, exports.Memory):
            owner = owner.owner
        elif hasattr(owner, "data_ptr") and callable(owner.nbytes):  # a storage of PyTorch's
            return bool(owner.data_ptr() <= low and high <= owner.data_ptr() + owner.nbytes())
        else:
            break
    try:
        whole = buffer(memoryview(owner))
    except TypeError:
        return True  # Nothing tells where it ends.
    return whole.address <= low and high <= whole.address + whole.nbytes


def Get_address(location: Any) -> int:
    if location is None or isinstance(location, _Placeholder):
        return int(location or 0)
    if isinstance(location, np.ndarray):
        return location.ctypes.data
    return exports.find_memory(location, False).address


def Aint_add(base: int, disp: int) -> int:
    return index(base) + index(disp)


def Aint_diff(addr1: int, addr2: int) -> int:
    return index(addr1) - index(addr2)


def Alloc_mem(size: int, info: Any = None) -> buffer:
    return buffer.allocate(size)


def Free_mem(mem: buffer) -> None:
    """The memory goes when the last view of it does."""
    kept = mem.obj if isinstance(mem, buffer) and mem.obj is not None else None
    if isinstance(mem, buffer):
        # Arrays that were made from `mem` keep it, and through it the memory, alive.
        mem.release()
        mem._owner = kept
