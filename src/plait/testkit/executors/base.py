"""Executors turn a case into a call. These are ATK's base classes, and the built-in executors."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from plait.testkit import values
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig
from plait.testkit.errors import CaseError
from plait.testkit.executors import callables, collectives
from plait.testkit.executors.callables import Operator
from plait.testkit.executors.formats import AclFormat
from plait.testkit.plugins.atk_support import TaskType
from plait.testkit.plugins.registries import EXECUTORS, register


@dataclass
class OutputData:
    dtype: str = "torch.float32"
    shape: list[int] = field(default_factory=list)
    stride: list[int] | None = None


@dataclass
class DistTaskInfo:
    rank: int
    world_size: int
    dist_backend: str
    init_method: str
    is_bm: bool = False
    master_ip: str = "127.0.0.1"
    master_port: int | None = None  # the rendezvous is a file


@dataclass
class TaskResult:
    """What an executor is told about its case and its node."""

    case_config: CaseConfig
    name: str = ""
    backend: str = "cpu"
    device_id: int = 0
    output_info_list: list[Any] = field(default_factory=list)
    task_type: list[TaskType] = field(default_factory=list)
    is_benchmark_task: bool = False
    is_dist: bool = False
    dist_task_info: DistTaskInfo | None = None
    disable_id_seed: bool = False


def get_output_data_infos(outputs: Any) -> list[Any]:
    """An `OutputData` for each tensor, nested as the tensors are."""

    def describe(output: Any) -> Any:
        if isinstance(output, list | tuple):
            return [describe(item) for item in output if item is not None]
        tensor = output if isinstance(output, torch.Tensor) else values.as_output(output)
        return OutputData(str(tensor.dtype), list(tensor.shape), list(tensor.stride()))

    return list(describe(outputs if isinstance(outputs, list | tuple) else [outputs]))


def executor_class(name: str) -> Any:
    return EXECUTORS[name]


class BaseApi:
    def __init__(self, task_result: TaskResult) -> None:
        self.task_result = task_result
        self.name = task_result.name
        self.device = task_result.backend
        self.device_id = task_result.device_id
        self.api_name = task_result.case_config.name
        self.output = task_result.case_config.outputs

    def init_by_input_data(self, input_data: InputDataset) -> Any:
        """May edit the inputs before the call. It is not timed."""

    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        raise CaseError(f"the executor {type(self).__name__} defines no __call__")

    def get_format(
        self, input_data: InputDataset, index: int | None = None, name: str | None = None
    ) -> Any:
        return AclFormat.ACL_FORMAT_ND

    def get_storage_shape(
        self, input_data: InputDataset, index: int | None = None, name: str | None = None
    ) -> Any:
        return None

    def get_cpp_func_signature_type(self) -> str | None:
        return None


# Plait has no such backends, but a plugin that serves them as well as the CPU has to load.
KernelBaseApi = TritonBaseApi = FusionBaseApi = TensorflowApi = BaseApi


def invoke(operator: Operator, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return operator(*args, **kwargs)


@register("function")
@register("method")
class FunctionApi(BaseApi):
    """The executor that calls the operator that the case names.

    A layer is made from `inputs`, and then called.
    """

    invoke: Callable[..., Any] = staticmethod(invoke)  # the compile backend puts its own here
    _operator: Operator | None = None
    _layer: torch.nn.Module | None = None
    _case_dtype: torch.dtype | None = None

    def take_case_inputs(self, inputs: InputDataset) -> None:
        """Sees the inputs in the case's own dtypes, before a benchmark run raises them."""
        floats = _floats(inputs)
        self._case_dtype = floats[0].dtype if floats else None

    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        name = self._operator_name()
        operator = self._operator = self._operator or callables.operator_named(name)
        args, kwargs = list(input_data.args), self._parameters(input_data.kwargs)
        if isinstance(operator, type):
            return self._call_layer(operator, args, kwargs, input_data)
        if input_data.tensor_args is not None:
            args.insert(0, input_data.tensor_args)
        elif callables.is_method(name) and kwargs and not args:
            args.append(kwargs.pop(next(iter(kwargs))))  # A receiver cannot be passed by name.
        if callables.is_numpy(name):
            args, kwargs = values.mapped(values.as_numpy, (args, kwargs))
        return self.invoke(operator, args, kwargs)

    def _operator_name(self) -> str:
        return self.api_name or ""

    def _parameters(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Without the `non_param` inputs, which are for plugins."""
        inputs = self.task_result.case_config.flatten_list()
        labels = {each.name for each in inputs if each.dtype == "non_param"}
        return {name: value for name, value in kwargs.items() if name not in labels}

    def _call_layer(
        self, kind: Any, args: list[Any], kwargs: dict[str, Any], inputs: InputDataset
    ) -> Any:
        given, named = list(inputs.method_args), dict(inputs.method_kwargs)
        if not (given or named):
            given = [each for each in args if isinstance(each, torch.Tensor)]
            args = [each for each in args if not isinstance(each, torch.Tensor)]
            wanted = inspect.signature(kind.forward).parameters
            named = {name: kwargs.pop(name) for name in list(kwargs) if name in wanted}
        if self._layer is None:
            # Drawn on the CPU and rounded to the case's dtype, the weights are alike on all nodes.
            layer = kind(*args, **kwargs)
            if floats := _floats([given, named]):
                layer.to(self._case_dtype or floats[0].dtype).to(floats[0].dtype)
            for tensor in values.tensors_in([given, named])[:1]:
                layer.to(tensor.device)
            self._layer = layer
        return self.invoke(self._layer, given, named)


@register("tensor")
class TensorApi(FunctionApi):
    """The executor that calls a method of `tensor_input`."""

    def _operator_name(self) -> str:
        name = super()._operator_name()
        return name if "." in name else f"torch.Tensor.{name}"


@register("dist_function")
class DistFunctionApi(FunctionApi):
    """The executor of collectives. Any other operator just runs on every rank."""

    _collective: collectives.Collective | None = None

    def take_case_inputs(self, inputs: InputDataset) -> None:
        super().take_case_inputs(inputs)
        if (name := self._operator_name()).startswith(collectives.NAMESPACE):
            self._collective = collectives.Collective(name, inputs)

    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        if self._collective is None:
            return super().__call__(input_data, with_output)
        return self._collective(input_data.args[0])


BoundCall = tuple[Operator, list[Any], dict[str, Any]]


class CallApi(BaseApi):
    """The base of executors whose cases list only the tensors of a call that they know."""

    def bind(self, tensors: list[torch.Tensor]) -> BoundCall:
        raise NotImplementedError

    def invoke(self, operator: Operator, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """The compile backend puts its own here."""
        return operator(*args, **kwargs)

    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        return self.invoke(*self.bind(input_data.args))


def _floats(value: Any) -> list[torch.Tensor]:
    if isinstance(value, InputDataset):
        value = [value.method_args, value.method_kwargs, value.args, value.kwargs]
    return [x for x in values.tensors_in(value) if x.is_floating_point() or x.is_complex()]
