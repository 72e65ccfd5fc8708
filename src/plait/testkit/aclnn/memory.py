"""Where an operator's data lives: in this process, or on a device of the ACL runtime."""

import ctypes
import mmap
from ctypes import byref, c_int32, c_size_t, c_void_p
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from plait.errors import PlaitError
from plait.testkit.aclnn.codes import AclrtMemcpyKind, AclrtMemMallocPolicy

Bytes = NDArray[np.uint8]
FENCE_BYTES = 1 << 20
# Mapping a block takes longer than a small case does, so some are kept.
SPARE_BLOCKS, MAX_SPARE_BYTES = 32, 1 << 18
ALREADY_INITIALISED = 100002  # by torch_npu, say

_Window = ctypes.c_char * (1 << 48)  # One type for all sizes, since making a type is slow.
_mprotect = ctypes.CDLL(None)["mprotect"]


class Memory(Protocol):
    stream: c_void_p

    def allocate(self, size: int) -> int: ...

    def free(self, address: int) -> None: ...

    def write(self, address: int, data: Bytes) -> None: ...

    def read(self, address: int, size: int) -> Bytes:
        """Perhaps the memory itself, and not a copy."""

    def wait(self) -> int:
        """For the stream. Returns its status."""


class HostMemory:
    """Memory of this process.

    Each block lies between pages that cannot be touched. A write that jumps the guard bytes then
    crashes its own case, where on the heap it would spoil a later one.
    """

    def __init__(self) -> None:
        self.stream = c_void_p()
        self._blocks: dict[int, mmap.mmap] = {}
        self._spare: dict[int, int] = {}  # sizes by address, the oldest first

    def allocate(self, size: int) -> int:
        size += -size % mmap.PAGESIZE
        for address, spare_size in self._spare.items():
            if spare_size == size:
                del self._spare[address]
                return address
        try:
            block = mmap.mmap(-1, size + 2 * FENCE_BYTES, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError) as error:
            raise PlaitError(f"cannot allocate {size} bytes: {error}") from None
        address = ctypes.addressof(ctypes.c_char.from_buffer(block)) + FENCE_BYTES
        for fence in (address - FENCE_BYTES, address + size):
            _mprotect(c_void_p(fence), c_size_t(FENCE_BYTES), 0)
        self._blocks[address] = block
        return address

    def free(self, address: int) -> None:
        if (size := len(self._blocks[address]) - 2 * FENCE_BYTES) > MAX_SPARE_BYTES:
            del self._blocks[address]
            return
        self._spare[address] = size
        if len(self._spare) > SPARE_BLOCKS:
            oldest = next(iter(self._spare))
            del self._spare[oldest], self._blocks[oldest]

    def write(self, address: int, data: Bytes) -> None:
        self.read(address, data.size)[:] = data

    def read(self, address: int, size: int) -> Bytes:
        return np.frombuffer(memoryview(_Window.from_address(address)), np.uint8, size)

    def wait(self) -> int:
        return 0


class DeviceMemory:
    def __init__(self, runtime: ctypes.CDLL, device: int) -> None:
        self._runtime, self.stream = runtime, c_void_p()
        self._require("aclInit", None, allowed=ALREADY_INITIALISED)
        self._require("aclrtSetDevice", c_int32(device))
        self._require("aclrtCreateStream", byref(self.stream))

    def allocate(self, size: int) -> int:
        address, policy = c_void_p(), AclrtMemMallocPolicy.ACL_MEM_MALLOC_HUGE_FIRST
        self._require("aclrtMalloc", byref(address), c_size_t(size), policy)
        return address.value or 0

    def free(self, address: int) -> None:
        self._runtime["aclrtFree"](c_void_p(address))  # It may fail after the operator has.

    def write(self, address: int, data: Bytes) -> None:
        data = np.ascontiguousarray(data)
        self._copy(address, data.ctypes.data, data.size, AclrtMemcpyKind.ACL_MEMCPY_HOST_TO_DEVICE)

    def read(self, address: int, size: int) -> Bytes:
        data = np.empty(size, np.uint8)
        self._copy(data.ctypes.data, address, size, AclrtMemcpyKind.ACL_MEMCPY_DEVICE_TO_HOST)
        return data

    def wait(self) -> int:
        return int(self._runtime.aclrtSynchronizeStream(self.stream))

    def _copy(self, target: int, source: int, size: int, kind: int) -> None:
        if size:
            count = c_size_t(size)
            self._require("aclrtMemcpy", c_void_p(target), count, c_void_p(source), count, kind)

    def _require(self, name: str, *arguments: Any, allowed: int = 0) -> None:
        if not hasattr(self._runtime, name):
            raise PlaitError(f"the ACL runtime has no {name}")
        if (status := self._runtime[name](*arguments)) not in (0, allowed):
            raise PlaitError(f"{name} of the ACL runtime returned {status}")
