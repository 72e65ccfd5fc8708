"""What the pipeline asks of a backend."""

from typing import NamedTuple, Protocol

import torch

from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig
from plait.testkit.results import OutputInfo, Run


class ExecutionRequest(NamedTuple):
    case: CaseConfig
    inputs: InputDataset  # the node's own copy, on the CPU, in the case's dtypes
    is_benchmark: bool = False  # the backend raises the inputs' precision
    reference: list[OutputInfo] | None = None  # for a backend that `needs_reference`


class Execution(NamedTuple):
    run: Run  # the pipeline fills in its node, is_benchmark, outputs and seconds
    outputs: dict[str, torch.Tensor]  # on the CPU, named as in `OutputInfo`


class Backend(Protocol):
    def execute(self, request: ExecutionRequest) -> Execution:
        """Do all the job's tasks. The operator's own exception becomes the run's error."""


class Call(Protocol):
    """One case made ready on one device. The tasks are built from this, for every backend."""

    def run(self) -> None:
        """Call the operator, and wait for the device. Only this is timed; it may be repeated."""

    def outputs(self) -> dict[str, torch.Tensor]:
        """The outputs of the last run, as copies on the CPU."""

    def faults(self) -> list[str]:
        """What the backend has seen go wrong, such as a write beyond an output."""

    def changed_inputs(self) -> list[str] | None:
        """The inputs changed since the call was made ready; None if they were not watched."""

    def close(self) -> None: ...
