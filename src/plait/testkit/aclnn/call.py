"""One case made ready for a C operator."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.aclnn.api import AclnnBaseApi
from plait.testkit.aclnn.handles import AclTensorlistStruct, AclTensorStruct
from plait.testkit.aclnn.tensors import where
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.errors import CaseError
from plait.testkit.values import tensors_in


class AclnnCall:
    def __init__(self, executor: AclnnBaseApi, inputs: InputDataset, names: list[str]) -> None:
        """`names` are those of the reference's outputs."""
        self._executor, self._names = executor, names
        self._phases, self._resources = executor.backend, executor.backend.resources
        self._outputs: dict[str, torch.Tensor] | None = None
        match executor.init_by_input_data(inputs):
            case [[*arguments], [*packages]]:
                self._phases.input_args, self._phases.output_packages = arguments, packages
            case _:
                raise PlaitError(
                    f"{type(executor).__name__}.init_by_input_data must return two lists: "
                    "input_args, output_packages"
                )
        # Any other tensor that a plugin has made may be an output that nothing compares.
        given = {tensor.data_ptr() for tensor in tensors_in([inputs.args, inputs.kwargs])} - {0}
        for tensor in self._resources.tensors:
            tensor.is_input |= tensor.source_address in given
            tensor.remember()

    def run(self) -> None:
        self._outputs = None
        try:
            self._executor()
        except PlaitError as error:  # Not the operator's, so no expected error may match it.
            raise CaseError(str(error)) from None

    def outputs(self) -> dict[str, torch.Tensor]:
        if self._outputs is None:
            packages = self._phases.output_packages
            self._mark_results(packages)
            tensors = list(_leaves(self._executor.after_call(list(packages))))
            names = self._names
            if len(names) != len(tensors):
                names = [f"output_{place}" for place in range(len(tensors))]
            self._outputs = dict(zip(names, tensors, strict=True))
        return self._outputs

    def faults(self) -> list[str]:
        """Where a right value may look like poison, or a wrong one like a guard, a second call
        with other poison and other guards decides."""
        first_outputs, tensors = self.outputs(), list(self._resources.tensors)
        found = self._damage()
        suspects = {tensor: kept for tensor in tensors if (kept := tensor.poisoned()) is not None}
        if not suspects and all(t.dtype.itemsize > 1 for t in tensors if t.is_result):
            return found
        contents = [tensor.buffer.read().copy() for tensor in tensors]
        for tensor in tensors:
            tensor.swap_poison()
            tensor.restore()
            tensor.buffer.change_guards()
        self.run()
        found = found or self._damage()
        # A plugin may cut off the part of an output that the operator need not write.
        if suspects and not _are_same_bytes(first_outputs, self.outputs()):
            for tensor, kept in suspects.items():
                if (again := tensor.poisoned()) is not None and (unwritten := kept & again).any():
                    found.append(
                        f"unwritten output: {tensor.buffer.label} was not written at "
                        f"{where(unwritten)}"
                    )
        for tensor, data in zip(tensors, contents, strict=True):
            tensor.swap_poison()
            tensor.buffer.write(data)
        self._outputs = first_outputs
        return found

    def changed_inputs(self) -> None:
        """Here that is a fault, whatever the reference does."""

    def close(self) -> None:
        self._resources.close()

    def _damage(self) -> list[str]:
        found = [fault for buffer in self._resources.buffers for fault in buffer.faults()]
        return found + [
            fault for tensor in self._resources.tensors for fault in tensor.stray_writes()
        ]

    def _mark_results(self, packages: Any) -> None:
        for package in map(self._resources.wrapper, packages):
            if isinstance(package, AclTensorlistStruct):
                self._mark_results(package.tensors)
            elif isinstance(package, list | tuple):
                self._mark_results(package)
            elif isinstance(package, AclTensorStruct) and package.placed is not None:
                package.placed.is_result = True


def _leaves(value: Any) -> Iterator[torch.Tensor]:
    """Copies, since a plugin may return the operator's own memory."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, torch.Tensor | np.ndarray | np.generic | int | float):
        yield torch.as_tensor(value).detach().cpu().clone(memory_format=torch.contiguous_format)
    elif value is not None:
        raise PlaitError(f"after_call returned a {type(value).__name__}; allowed: tensors")


def _are_same_bytes(first: dict[str, torch.Tensor], second: dict[str, torch.Tensor]) -> bool:
    return first.keys() == second.keys() and all(
        torch.equal(*(side[name].reshape(-1).view(torch.uint8) for side in (first, second)))
        for name in first
    )
