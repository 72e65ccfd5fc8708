"""The executor of aclnn nodes, which plugins subclass."""

from typing import Any

import torch

from plait.errors import PlaitError
from plait.testkit.aclnn.handles import AclTensorlistStruct
from plait.testkit.aclnn.phases import Phases
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import output_keys
from plait.testkit.executors.base import BaseApi, TaskResult
from plait.testkit.plugins.registries import register


@register("aclnn_function")
class AclnnBaseApi(BaseApi):
    def __init__(self, task_result: TaskResult, backend: Phases) -> None:
        super().__init__(task_result)
        self.backend = backend

    def init_by_input_data(self, input_data: InputDataset) -> Any:
        """Returns the arguments of the first phase, and the outputs among them."""
        convert = self.backend.convert_input_data
        inputs: dict[int | str, list[Any]] = {
            **{index: convert(value, index=index) for index, value in enumerate(input_data.args)},
            **{name: convert(value, name=name) for name, value in input_data.kwargs.items()},
        }
        arguments = [argument for converted in inputs.values() for argument in converted]
        described: list[Any] = list(self.task_result.output_info_list or ())
        # A subclass counts on one new argument for each description, and adapts them itself.
        if type(self).init_by_input_data is AclnnBaseApi.init_by_input_data:
            left = [parameter.type for parameter in self.backend.prototype or ()][len(arguments) :]
            if (in_place := self.task_result.case_config.outputs) is not None and not left:
                if outputs := _in_place(in_place, inputs):
                    return arguments, outputs
            elif left.count("aclTensorList*") == 1 and len(left) <= len(described) + 1:
                start = left.index("aclTensorList*")
                stop = start + len(described) - len(left) + 1
                described[start:stop] = [described[start:stop]]
        outputs = [
            output
            for index, info in enumerate(described)
            for output in self.backend.convert_output_data(info, index)
        ]
        return arguments + outputs, outputs

    def __call__(self, *_: Any, **__: Any) -> None:
        self.backend.aclnn_x_get_workspace_size()
        self.backend.aclnn_x()

    def after_call(self, output_packages: list[Any]) -> list[Any]:
        return [
            self.acl_tensorlist_to_torch(package)
            if isinstance(package, AclTensorlistStruct | list | tuple)
            else self.acl_tensor_to_torch(package)
            for package in map(self.backend.resources.wrapper, output_packages)
            if package  # A null pointer stands for an optional output that was left out.
        ]

    def acl_tensor_to_torch(self, tensor: Any) -> torch.Tensor:
        return self.backend.acl_tensor_to_torch(tensor)

    def acl_tensorlist_to_torch(self, tensors: Any) -> list[torch.Tensor]:
        return self.backend.acl_tensorlist_to_torch(tensors)

    int4_acl_tensor_to_torch = acl_tensor_to_torch

    def torch_tensor_to_acl(self, tensor: torch.Tensor, fmt: object = None) -> Any:
        return self.backend.torch_tensor_to_acl(tensor, fmt)


def _in_place(named: Any, inputs: dict[int | str, list[Any]]) -> list[Any]:
    ordered, outputs = list(inputs.values()), []
    for key in output_keys(named):
        if key in inputs:
            outputs += inputs[key]
        elif key.removeprefix("-").isdecimal() and -len(ordered) <= int(key) < len(ordered):
            outputs += ordered[int(key)]
        else:
            raise PlaitError(f"outputs is {named!r}, but the case has no input {key!r}")
    return outputs
