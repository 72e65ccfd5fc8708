"""The two calls of an operator. Plugins know this object as `backend`."""

import ctypes
import operator
from collections.abc import Callable
from ctypes import byref, c_uint64, c_void_p
from typing import Any

from plait.errors import PlaitError
from plait.testkit.aclnn.arguments import label, marshal
from plait.testkit.aclnn.buffers import Buffer
from plait.testkit.aclnn.conversion import Converter, TensorLayout
from plait.testkit.aclnn.handles import AclTensorlistStruct, AclTensorStruct, OpExecutor
from plait.testkit.aclnn.prototype import Prototype
from plait.testkit.aclnn.resources import Resources
from plait.testkit.aclnn.search import FIRST_PHASE, LibraryOperator
from plait.testkit.backends.interface import ExecutionRequest

STATUSES = {161001: "null pointer", 161002: "invalid parameter", 361001: "runtime error"}


class AclnnError(RuntimeError):
    """The error for an operator that returned a status other than 0."""


class Phases(Converter):
    def __init__(
        self,
        resources: Resources,
        request: ExecutionRequest,
        layout: Callable[[int | None, str | None], TensorLayout],
        found: LibraryOperator,
    ) -> None:
        super().__init__(resources, request, layout)
        self.op_name, self._library = found.name, found.library
        self.prototype: Prototype | None = None
        self.input_args: list[Any] = []
        self.output_packages: list[Any] = []
        self.workspace_size = c_uint64()
        self.executor = ctypes.POINTER(OpExecutor)()
        self.stream = self._library.memory.stream
        self.workspace: Buffer | None = None
        self._first = self._library.function(found.name + FIRST_PHASE)
        self._second = self._library.function(found.name)
        self._marshalled: list[Any] | None = None  # the arguments that the values were made from
        self._values: list[Any] = []
        self._is_prepared = False

    def aclnn_x_get_workspace_size(self) -> None:
        self._marshal()
        self.workspace_size, self.executor = c_uint64(), ctypes.POINTER(OpExecutor)()
        status = self._first(*self._values, byref(self.workspace_size), byref(self.executor))
        self._require(status, self.op_name + FIRST_PHASE)
        self._is_prepared = True

    def aclnn_x(self) -> None:
        if not self._is_prepared:
            raise PlaitError("an executor serves one call; call aclnn_x_get_workspace_size first")
        self._is_prepared = False
        size: Any = getattr(self.workspace_size, "value", self.workspace_size)
        if self.workspace is None or self.workspace.size != size:
            self.workspace = self.resources.create_workspace(size)
        address = c_void_p(self.workspace.address if size else None)
        self._require(
            self._second(address, c_uint64(size), self.executor, self.stream), self.op_name
        )
        self._require(self._library.memory.wait(), f"waiting for {self.op_name}")

    def _marshal(self) -> None:
        """Once, unless a plugin changes them between calls."""
        arguments, last = self.input_args, self._marshalled
        if (
            last is None
            or len(last) != len(arguments)
            or any(map(operator.is_not, last, arguments))
        ):
            self._values = marshal(arguments, self.prototype, self.op_name + FIRST_PHASE)
            self._marshalled = list(arguments)
            for place, argument in enumerate(map(self.resources.wrapper, arguments)):
                if isinstance(argument, AclTensorStruct | AclTensorlistStruct):
                    _name(argument, label(place, self.prototype, self.names.get(argument, "")))

    def _require(self, status: int, what: str) -> None:
        if status:
            meaning = "internal error" if status // 1000 == 561 else STATUSES.get(status)
            text = f"{what} returned {status}" + (f" ({meaning})" if meaning else "")
            raise AclnnError(": ".join(filter(None, [text, self._library.recent_error()])))


def _name(argument: object, text: str) -> None:
    if isinstance(argument, AclTensorlistStruct):
        for place, item in enumerate(argument.tensors):
            _name(item, f"item {place} of {text}")
    elif isinstance(argument, AclTensorStruct) and argument.placed is not None:
        argument.placed.buffer.label = text
