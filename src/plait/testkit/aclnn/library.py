"""An operator's shared library, with the handle functions and the memory that go with it."""

import ctypes
import os
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from plait.errors import PlaitError
from plait.testkit.aclnn.memory import DeviceMemory, HostMemory, Memory
from plait.testkit.aclnn.toolchain import host_library

VENDOR_HANDLES, VENDOR_RUNTIME = "libnnopbase.so", "libascendcl.so"


class _SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


class Library:
    def __init__(self, path: Path, device: int) -> None:
        self.path, self._device = path, device
        if not path.is_file():
            raise PlaitError(f"the library {path} is not a file")
        _load(host_library())  # An operator built against another install then finds it by name.
        try:
            self._own = _load(path)
        except PlaitError:  # It may leave the handle functions to whoever loads it.
            _default_providers()
            self._own = _load(path)
        # A handle means something only to the code that the operator itself reads it with.
        has_handles = hasattr(self._own, "aclCreateTensor")
        self._providers = [self._own] if has_handles else [self._own, *_default_providers()]
        self.handles_file = self.file_of("aclCreateTensor")
        if self.handles_file.name.startswith(VENDOR_HANDLES) and not self.has("aclrtSetDevice"):
            self._providers.append(_load(self.handles_file.with_name(VENDOR_RUNTIME)))

    @cached_property
    def memory(self) -> Memory:
        runtime = self._provider("aclrtSetDevice")
        if runtime is None or self.handles_file == host_library().resolve():
            return HostMemory()
        return DeviceMemory(runtime, self._device)

    def defines(self, name: str) -> bool:
        """Itself, or through a library that it depends on."""
        return hasattr(self._own, name)

    def has(self, name: str) -> bool:
        return self._provider(name) is not None

    def function(self, name: str, restype: Any = ctypes.c_int32) -> Any:
        """A new object each time, so that no argument types outlive a call."""
        if (provider := self._provider(name)) is None:
            raise PlaitError(f"{self.path} has no function {name}, nor have its dependencies")
        function = provider[name]
        function.restype = restype
        return function

    def file_of(self, name: str) -> Path:
        info = _SymbolInfo()
        _load(None)["dladdr"](self.function(name), ctypes.byref(info))
        return Path(os.fsdecode(info.file)).resolve()

    def recent_error(self) -> str:
        if not self.has("aclGetRecentErrMsg"):
            return ""
        text: bytes = self.function("aclGetRecentErrMsg", ctypes.c_char_p)() or b""
        return text.decode(errors="replace").strip()

    def _provider(self, name: str) -> ctypes.CDLL | None:
        return next((library for library in self._providers if hasattr(library, name)), None)


def _vendor_folder() -> Path | None:
    home = os.environ.get("ASCEND_TOOLKIT_HOME")
    folders = [Path(home, "acllib", "lib64"), Path(home, "lib64")] if home else []
    return next((folder for folder in folders if (folder / VENDOR_HANDLES).is_file()), None)


def _default_providers() -> list[ctypes.CDLL]:
    folder = _vendor_folder()
    paths = [folder / VENDOR_RUNTIME, folder / VENDOR_HANDLES] if folder else [host_library()]
    return [_load(path, ctypes.RTLD_GLOBAL) for path in paths]


@cache
def _load(path: Path | None, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(None if path is None else str(path.absolute()), mode)
    except OSError as error:
        raise PlaitError(f"cannot load {path}: {error}") from None
