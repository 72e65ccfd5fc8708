"""Calls the caller's functions inside a worker, each with the kind of array that it takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import torch

from plait.errors import ArgumentError
from plait.testing._arguments import Arguments
from plait.testing._options import Function, Options
from plait.testkit import values
from plait.testkit.errors import CaseError
from plait.testkit.executors.base import BoundCall, CallApi
from plait.testkit.executors.callables import Operator, operator_named

OPERATOR, REFERENCE = "operator", "reference"  # the nodes
# In a case, it holds a seed. The reference then replaces the operator, on inputs a little off.
NUDGED = "_nudged"
NUDGE_ROUNDINGS = 16
SMALL_ELEMENTS = 1 << 20


def resolved(role: str, function: Function) -> Operator:
    found: Any = function
    if isinstance(function, str):
        try:
            is_registered = function.startswith("torch.ops.")
            words = function.split(".")[1:]
            found = reduce(getattr, words, torch) if is_registered else operator_named(function)
        except (AttributeError, CaseError):
            raise ArgumentError(
                f"the {role} {function!r} is no operator of PyTorch or NumPy, and none that has "
                "been registered in torch.ops"
            ) from None
    if not callable(found):
        raise ArgumentError(f"the {role} is {function!r:.80}; allowed: a function, or its name")
    operator: Operator = found
    return operator


def name_of(function: Operator) -> str:
    inner = function.func if isinstance(function, partial) else function
    name = str(getattr(inner, "__name__", type(inner).__name__))
    return "the operator" if name == "<lambda>" else name


def executor_for(
    functions: dict[str, Operator],
    arguments: Arguments,
    options: Options,
    after_call: Callable[[], object],
) -> type[CallApi]:
    """`functions` are by the names of their nodes."""
    numpy, threads = options.get("numpy"), torch.get_num_threads()
    # Another standard may ask for equal bits, and those of a sum depend on the number of threads.
    shares_cores = "standard" not in options
    takes_arrays = {} if numpy is None else dict.fromkeys(functions, numpy)

    class CheckApi(CallApi):
        def bind(self, tensors: list[torch.Tensor]) -> BoundCall:
            if self.name == REFERENCE and shares_cores:
                # Its idle threads would spin on the cores that the operator needs.
                is_small = sum(tensor.numel() for tensor in tensors) <= SMALL_ELEMENTS
                if torch.get_num_threads() != (wanted := 1 if is_small else threads):
                    torch.set_num_threads(wanted)
            extra = self.task_result.case_config.model_extra or {}
            if self.name == OPERATOR and NUDGED in extra:
                torch.default_generator.manual_seed(extra[NUDGED])
                self.name, tensors = REFERENCE, list(map(_nudged, tensors))
            self._tensors = tensors
            return self._bound(takes_arrays.get(self.name, arguments.has_arrays))

        def invoke(self, operator: Operator, args: list[Any], kwargs: dict[str, Any]) -> Any:
            try:
                if self.name in takes_arrays:
                    result = operator(*args, **kwargs)
                else:
                    takes_arrays[self.name], result = _first_call(
                        self._call, self._tensors, arguments.has_arrays
                    )
            finally:
                after_call()
            if result is None:
                raise CaseError("it returned None; if it works in place, let it return its result")
            return result

        def _bound(self, as_arrays: bool) -> BoundCall:
            given = map(values.as_numpy, self._tensors) if as_arrays else self._tensors
            return functions[self.name], *arguments.with_tensors(given)

        def _call(self, as_arrays: bool) -> Any:
            function, args, kwargs = self._bound(as_arrays)
            return function(*args, **kwargs)

    return CheckApi


def _nudged(tensor: torch.Tensor) -> torch.Tensor:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    most = NUDGE_ROUNDINGS * torch.finfo(tensor.dtype).eps
    return tensor * torch.empty(tensor.shape, dtype=tensor.real.dtype).uniform_(1 - most, 1 + most)


def _first_call(
    call: Callable[[bool], Any], tensors: list[torch.Tensor], as_arrays: bool
) -> tuple[bool, Any]:
    """Finds out whether a function takes arrays, and gives its result too.

    One that hands a tensor to NumPy does, even if it gets through: `var` and `max` are not the
    same methods in both libraries.
    """
    stored = [values.stored_elements(tensor.data) for tensor in tensors]
    originals = [each.clone() for each in stored]

    def call_again(as_arrays: bool) -> tuple[bool, Any]:
        for each, original in zip(stored, originals, strict=True):
            each.copy_(original)
        return as_arrays, call(as_arrays)

    failure = None
    with _noting_conversions() as conversions:
        try:
            result = call(as_arrays)
            if as_arrays or not conversions:
                return as_arrays, result
        except Exception as error:
            failure = error
    try:
        return call_again(not as_arrays)
    except Exception:
        if failure is not None and conversions and not as_arrays:
            raise  # It is a NumPy function, so this is the error that matters.
    if failure is not None:
        raise failure
    return call_again(as_arrays)


@contextmanager
def _noting_conversions() -> Iterator[list[bool]]:
    tensor_class: Any = torch.Tensor
    convert, noted = tensor_class.__array__, []

    def noting(*args: Any, **kwargs: Any) -> Any:
        noted.append(True)
        return convert(*args, **kwargs)

    tensor_class.__array__ = noting
    try:
        yield noted
    finally:
        tensor_class.__array__ = convert
