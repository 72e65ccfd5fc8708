"""From a case's Python values to the arguments of a C call."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.aclnn.arguments import NUMBERS, number, plain
from plait.testkit.aclnn.codes import dtype_code, torch_dtype
from plait.testkit.aclnn.handles import AclTensorlistStruct, AclTensorStruct
from plait.testkit.aclnn.resources import Resources
from plait.testkit.backends.interface import ExecutionRequest
from plait.testkit.cases.dtypes import ATTR_TYPES, SCALAR_TYPES, TENSOR_TYPES, find_dtype
from plait.testkit.cases.model import InputCaseConfig, elements

TensorLayout = tuple[object, Sequence[int] | None]  # a format and a storage shape
_ARRAYS = {"float": "FloatArray", "bool": "BoolArray"}


class Converter:
    def __init__(
        self,
        resources: Resources,
        request: ExecutionRequest,
        layout: Callable[[int | None, str | None], TensorLayout],
    ) -> None:
        self.resources, self._layout = resources, layout
        self._configs = [elements(parameter) for parameter in request.case.inputs]
        self._reference_strides = [list(output.stride) for output in request.reference or ()]
        self.torch_tensor_to_acl = resources.create_acl_tensor
        self.acl_tensor_to_torch = resources.acl_tensor_to_torch
        self.acl_tensorlist_to_torch = resources.acl_tensorlist_to_torch
        self.names: dict[object, str] = {}  # of tensors and their lists, for messages

    def convert_input_data(
        self, data: Any, index: int | None = None, name: str | None = None
    ) -> list[Any]:
        configs = self._configs_of(index, name)
        if configs and configs[0].dtype == "non_param" and isinstance(data, str | list | tuple):
            return []
        try:
            if isinstance(data, list | tuple):
                converted = self._list(data, configs, index, name)
            else:
                converted = self._single(data, configs[0] if configs else None, index, name)
        except PlaitError as error:
            raise PlaitError(f"the input {name or index}: {error}") from None
        if name and isinstance(converted, AclTensorStruct | AclTensorlistStruct):
            self.names[converted] = name
        return [converted]

    def convert_output_data(self, info: Any, index: int | None = None) -> list[Any]:
        """A list of descriptions becomes one tensor list."""
        if info is None:
            return [ctypes.c_void_p()]
        converted: Any
        if isinstance(info, list | tuple):
            items = [self.convert_output_data(item, index)[0] for item in info]
            converted = self.resources.create_x_list(items, "TensorList")
        else:
            like = torch.empty(tuple(info.shape), dtype=torch_dtype(info.dtype), device="meta")
            stride = list(getattr(info, "stride", None) or ())
            # The reference's own strides are an accident of PyTorch; a plugin's are meant.
            if stride and len(stride) == like.dim() and stride not in self._reference_strides:
                like = torch.empty_strided(like.shape, stride, dtype=like.dtype, device="meta")
            converted = self.resources.create_acl_tensor(like, self._layout(index, None)[0])
        self.names[converted] = f"output_{index or 0}"
        return [converted]

    def _configs_of(self, index: int | None, name: str | None) -> list[InputCaseConfig]:
        if name:
            return next((configs for configs in self._configs if configs[0].name == name), [])
        # In the order of the call, which has the positional inputs first.
        ordered = sorted(self._configs, key=lambda configs: bool(configs[0].name))
        return ordered[index] if index is not None and index < len(ordered) else []

    def _single(
        self, data: Any, config: InputCaseConfig | None, index: int | None, name: str | None
    ) -> Any:
        if isinstance(data, np.ndarray):
            data = torch.from_numpy(data.copy())
        is_number = isinstance(data, int | float | complex | np.number | np.bool_)
        is_tensor = isinstance(data, torch.Tensor)
        if config and config.type in SCALAR_TYPES and (is_number or (is_tensor and not data.dim())):
            known = find_dtype(config.dtype)
            return self.resources.create_acl_scalar(data, known and known.torch_name)
        if is_tensor:
            converted = self.resources.create_acl_tensor(data, *self._layout(index, name))
            assert converted.placed is not None
            converted.placed.is_input = True
            return converted
        if config and config.dtype == "torch_dtype" and isinstance(data, str):
            return ctypes.c_int32(dtype_code(data))
        if config and config.type in ATTR_TYPES and is_number and (kind := _c_type(config)):
            return number(data.item() if isinstance(data, np.generic) else data, kind)
        return plain(data)

    def _list(
        self,
        data: Sequence[Any],
        configs: list[InputCaseConfig],
        index: int | None,
        name: str | None,
    ) -> Any:
        declared = configs[0].type if configs else ""
        if any(isinstance(item, torch.Tensor | np.ndarray) for item in data):
            declared = declared if declared in SCALAR_TYPES else "tensors"
        if declared in TENSOR_TYPES or declared in SCALAR_TYPES:
            items = [
                self._single(
                    item, configs[min(at, len(configs) - 1)] if configs else None, index, name
                )
                for at, item in enumerate(data)
            ]
            kind = "TensorList" if declared in TENSOR_TYPES else "ScalarList"
            return self.resources.create_x_list(items, kind)
        if not data and configs and (known := find_dtype(configs[0].dtype)):
            return self.resources.create_x_list([], _ARRAYS.get(known.kind, "IntArray"))
        return self.resources.create_x_list(data)


def _c_type(config: InputCaseConfig) -> Any:
    known = find_dtype(config.dtype, config.type)
    if known is None or known.kind == "complex":
        return None
    if known.kind == "float":
        return ctypes.c_double if known.size == 8 else ctypes.c_float
    return ctypes.c_bool if known.kind == "bool" else NUMBERS[f"{known.torch_name}_t"]
