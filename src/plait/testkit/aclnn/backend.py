"""Runs cases on an operator in a C library."""

from functools import partial
from typing import Any

import torch
from msgspec.structs import replace

from plait.errors import PlaitError
from plait.testkit.aclnn import prototype
from plait.testkit.aclnn.api import AclnnBaseApi
from plait.testkit.aclnn.call import AclnnCall
from plait.testkit.aclnn.codes import torch_dtype
from plait.testkit.aclnn.conversion import TensorLayout
from plait.testkit.aclnn.memory import DeviceMemory
from plait.testkit.aclnn.phases import Phases
from plait.testkit.aclnn.resources import Resources
from plait.testkit.aclnn.search import FIRST_PHASE, LibraryOperator, Operators
from plait.testkit.backends.devices import CPU
from plait.testkit.backends.interface import Execution, ExecutionRequest
from plait.testkit.backends.task_result import make_task_result
from plait.testkit.backends.tasks import perform_tasks
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig, elements
from plait.testkit.executors.base import OutputData, executor_class
from plait.testkit.job import Job, Node


class AclnnBackend:
    def __init__(self, job: Job, node: Node, device: int) -> None:
        self._job, self._node, self._device = job, node, device
        self._header = None if node.header is None else prototype.read_header(node.header)
        self._operators = Operators(node.library, device)

    def execute(self, request: ExecutionRequest) -> Execution:
        if not request.case.aclnn_name:
            raise PlaitError("the case has no aclnn_name, which names the C operator")
        found = self._operators.find(request.case.aclnn_name)
        # PyTorch's profiler cannot see what a C operator uses, but the operator has asked for it.
        job = replace(self._job, tasks=tuple(t for t in self._job.tasks if t != "memory"))
        make_call = partial(self._call, request, found)
        execution = perform_tasks(job, request, make_call, self._profiled_device(found))
        execution.run.implementation = found.origin
        if "memory" in self._job.tasks and execution.run.outcome == "ok" and Resources.current:
            execution.run.peak_bytes = Resources.current.granted_bytes
        return execution

    def _profiled_device(self, found: LibraryOperator) -> torch.device:
        """Only PyTorch's profiler gives device time, and only torch_npu shows it an NPU."""
        if isinstance(found.library.memory, DeviceMemory) and hasattr(torch, "npu"):
            return torch.device("npu", self._device)
        return CPU

    def _call(
        self, request: ExecutionRequest, found: LibraryOperator, inputs: InputDataset
    ) -> AclnnCall:
        case = request.case
        kind = executor_class(case.aclnn_api_type)
        if not issubclass(kind, AclnnBaseApi):
            raise PlaitError(f"the aclnn_api_type {case.aclnn_api_type!r} is no AclnnBaseApi")
        task_result = make_task_result(self._job, self._node, self._device, request)
        executors: list[Any] = []  # Either may answer for formats and the prototype; first wins.

        def layout(index: int | None, name: str | None) -> TensorLayout:
            return (
                _answer(executors, "get_format", inputs, index=index, name=name),
                _answer(executors, "get_storage_shape", inputs, index=index, name=name),
            )

        resources = Resources.current = Resources(found.library)
        try:
            phases = Phases(resources, request, layout, found)
            reference = executor_class(case.api_type)(task_result)
            reference.init_by_input_data(inputs)
            executors += [kind(task_result, phases), reference]
            phases.prototype = self._prototype(found.name, executors)
            if request.reference is None:
                task_result.output_info_list = _placeholder_outputs(case, phases.prototype)
            return AclnnCall(executors[0], inputs, [info.name for info in request.reference or ()])
        except BaseException:
            resources.close()
            raise

    def _prototype(self, name: str, executors: list[Any]) -> prototype.Prototype | None:
        if self._header is not None and name in self._header:
            return prototype.operands(self._header[name], name)
        if text := _answer(executors, "get_cpp_func_signature_type"):
            declared = prototype.parse(text, "the text from get_cpp_func_signature_type")
            return prototype.operands(declared.get(name) or next(iter(declared.values())), name)
        if self._header is not None:
            raise PlaitError(f"the header {self._node.header} does not declare {name}{FIRST_PHASE}")
        return None


def _placeholder_outputs(
    case: CaseConfig, parameters: prototype.Prototype | None
) -> list[OutputData]:
    """Outputs like the first tensor, for an expected error that the reference has raised too."""
    passed = [each for each in case.inputs if elements(each)[0].dtype != "non_param"]
    count = 1 if parameters is None else len(parameters) - len(passed)
    first = next((config for config in case.all_inputs() if config.is_tensor()), None)
    return [
        OutputData(str(torch_dtype(first.dtype)), first.data_shape()) if first else OutputData()
        for _ in range(count)
    ]


def _answer(executors: list[Any], method: str, *arguments: Any, **keywords: Any) -> Any:
    """From the first executor whose plugin defines the method."""
    for executor in executors:
        bound = getattr(executor, method, None)
        if bound is not None and not bound.__module__.startswith("plait."):
            return bound(*arguments, **keywords)
    return None
