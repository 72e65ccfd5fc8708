"""The cpu, gpu and npu backends: the case's executor, called as it is."""

from functools import partial
from typing import Any

import torch

from plait.testkit import values
from plait.testkit.backends import devices, gradients
from plait.testkit.backends.input_watch import InputWatch, arrays_of
from plait.testkit.backends.interface import Execution, ExecutionRequest
from plait.testkit.backends.task_result import make_task_result
from plait.testkit.backends.tasks import blaming_the_operator, perform_tasks
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig, output_keys
from plait.testkit.data.arguments import case_seed
from plait.testkit.errors import CaseError
from plait.testkit.executors import base
from plait.testkit.job import Job, Node


class EagerBackend:
    def __init__(self, job: Job, node: Node, device: int) -> None:
        self._job, self._node, self._index = job, node, device
        self._device = devices.open_device(node, device)

    def execute(self, request: ExecutionRequest) -> Execution:
        return perform_tasks(self._job, request, partial(self._make_call, request), self._device)

    def _make_call(self, request: ExecutionRequest, inputs: InputDataset) -> "EagerCall":
        job, case = self._job, request.case
        kind = base.executor_class(_executor_name(case, self._node))
        executor = kind(make_task_result(job, self._node, self._index, request))
        if isinstance(executor, base.FunctionApi):
            executor.take_case_inputs(inputs)
        if request.is_benchmark or self._device != devices.CPU:
            is_built_in = kind.__module__ == base.__name__ or isinstance(executor, base.CallApi)
            dtypes = _raised_dtypes(inputs, is_built_in) if request.is_benchmark else {}
            values.change_inputs(partial(self._placed, dtypes, is_built_in), inputs)
        is_compared = "accuracy" in job.tasks or "output" in job.save
        is_watched = is_compared and inputs is request.inputs and not request.is_benchmark
        given = arrays_of(inputs) if is_watched else None
        if prepare := getattr(executor, "init_by_input_data", None):
            prepare(inputs)
        devices.synchronize(self._device)
        call = EagerCall(job, case, self._callable(executor), inputs, self._device)
        if given is not None:
            call.watch = InputWatch(given, arrays_of(inputs))
        return call

    def _callable(self, executor: Any) -> Any:
        return executor

    def _placed(self, dtypes: dict[torch.dtype, torch.dtype], is_built_in: bool, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return values.converted(value, self._device, dtypes.get(value.dtype, value.dtype))
        if isinstance(value, torch.dtype) and is_built_in:
            return dtypes.get(value, value)
        return value


class EagerCall:
    def __init__(
        self, job: Job, case: CaseConfig, executor: Any, inputs: InputDataset, device: torch.device
    ) -> None:
        self._job, self._case, self._executor, self._device = job, case, executor, device
        self._sources = gradients.sources(case, inputs) if case.backward else []
        self._inputs, self._given = inputs, _shallow_copy(inputs)
        self._has_run = False
        self.watch: InputWatch | None = None
        self._result: Any = None

    def run(self) -> None:
        # An executor may take arguments out of its lists, and the next call needs them again.
        inputs = _shallow_copy(self._given) if self._has_run else self._inputs
        self._has_run, self._result = True, None
        self._result = self._executor(inputs, with_output=True)
        devices.synchronize(self._device)

    def outputs(self) -> dict[str, torch.Tensor]:
        result = list(map(self._input, output_keys(self._case.outputs))) or self._result
        results = [leaf for leaf in values.leaves(result) if leaf is not None]
        copy = values.with_its_strides if self._case.same_strides else values.as_output
        outputs = {f"output_{n}": copy(each) for n, each in enumerate(results)}
        if self._case.backward:
            with blaming_the_operator():
                found = gradients.of(results, self._sources, case_seed(self._case, self._job))
            outputs |= {f"output_grad_{n}": values.as_output(x) for n, x in enumerate(found)}
        return outputs

    def faults(self) -> list[str]:
        return []

    def changed_inputs(self) -> list[str] | None:
        return None if self.watch is None else self.watch.changed()

    def close(self) -> None:
        self._result = None

    def _input(self, key: str) -> Any:
        for inputs in (self._inputs, self._given):
            ordered = [*inputs.args, *inputs.kwargs.values()] or [inputs.tensor_args]
            if key in inputs.kwargs:
                return inputs.kwargs[key]
            if key.removeprefix("-").isdecimal() and -len(ordered) <= int(key) < len(ordered):
                return ordered[int(key)]
        receiver = self._case.tensor_input
        if receiver is not None and key == getattr(receiver, "name", None):
            return self._inputs.tensor_args
        raise CaseError(f"outputs is {key!r}, but the case has no input of that name or position")


def _executor_name(case: CaseConfig, node: Node) -> str:
    """With ranks, a case that names only one of its two executors means that one."""
    plain, with_ranks = case.api_type, case.dist_api_type
    if node.backend == "dist":
        return plain if with_ranks == "dist_function" and plain != "function" else with_ranks
    return with_ranks if node.group is not None and plain == "function" else plain


def _raised_dtypes(inputs: InputDataset, is_built_in: bool) -> dict[torch.dtype, torch.dtype]:
    narrow = (torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)
    # An operator that takes fp16 beside fp32, as the norms do, seldom takes fp32 beside fp64.
    is_mixed = is_built_in and any(x.dtype == torch.float32 for x in values.tensors_in(inputs))
    return {
        **dict.fromkeys(narrow, torch.float64 if is_mixed else torch.float32),
        torch.float32: torch.float64,
        torch.complex32: torch.complex64,
        torch.complex64: torch.complex128,
    }


def _shallow_copy(inputs: InputDataset) -> InputDataset:
    copy = InputDataset()
    for name, value in vars(inputs).items():
        setattr(copy, name, value.copy() if isinstance(value, list | dict) else value)
    return copy
