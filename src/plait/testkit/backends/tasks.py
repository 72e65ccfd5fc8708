"""The tasks, built from a backend's `Call`: accuracy, determinism, performance and peak memory."""

import copy
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.backends import devices
from plait.testkit.backends.interface import Call, Execution, ExecutionRequest
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.data.arguments import case_seed, seed_everything
from plait.testkit.errors import CaseError
from plait.testkit.job import Job
from plait.testkit.results import Run, Timing
from plait.testkit.values import Outputs

PHASE_SECONDS = 10  # for the warm-up, and for each round of samples
RETRIES = 3
UNSTABLE_SPREAD = 0.3  # the interquartile range over the median
MAX_MESSAGE = 2000


# Ranks must all make the same calls, so in a rank this gives the largest of all ranks' values.
agree: Callable[[float], float] = float


class OperatorError(Exception):
    """The wrapper of an exception that the operator itself raised."""


@contextmanager
def blaming_the_operator() -> Iterator[None]:
    try:
        yield
    except (CaseError, OperatorError):
        raise
    except Exception as error:
        raise OperatorError from error


def perform_tasks(
    job: Job,
    request: ExecutionRequest,
    make_call: Callable[[InputDataset], Call],
    device: torch.device = devices.CPU,
) -> Execution:
    """The first call gets the request's own inputs, and each later one a fresh copy."""
    tasks = set() if request.is_benchmark else set(job.tasks) - {"accuracy", "run"}
    untouched = copy.deepcopy(request.inputs) if tasks else request.inputs
    run = Run(node="")

    @contextmanager
    def fresh_call(inputs: InputDataset | None = None) -> Iterator[Call]:
        seed_everything(case_seed(request.case, job))
        with closing(make_call(inputs or copy.deepcopy(untouched))) as call:
            yield call
            run.faults += [fault for fault in call.faults() if fault not in run.faults]

    def outputs_of(inputs: InputDataset | None = None) -> Outputs:
        with fresh_call(inputs) as call:
            with blaming_the_operator():
                call.run()
            outputs = call.outputs()
            if inputs is not None:
                run.changed_inputs = call.changed_inputs()
            return outputs

    try:
        outputs = outputs_of(request.inputs)
        if not tasks or agree(bool(run.faults)):
            return Execution(run, outputs)  # After a fault, more calls could only do more harm.
        if "determinism" in tasks:
            run.unrepeatable = _unrepeatable(outputs, outputs_of, job.repeats)
        if "performance" in tasks:
            with fresh_call() as call, blaming_the_operator():
                run.timing = _timing(job, call, device)
        if "memory" in tasks:
            with fresh_call() as call, blaming_the_operator():
                run.peak_bytes = devices.peak_bytes(device, call.run)
    except Exception as error:
        return Execution(failed(error), {})
    return Execution(run, outputs)


def failed(error: BaseException) -> Run:
    run = Run(node="", outcome="error", is_operator_error=isinstance(error, OperatorError))
    if run.is_operator_error:
        error = error.__cause__ or error
    if isinstance(error, PlaitError) and not run.is_operator_error:
        run.message = str(error)
    else:
        run.message = f"{type(error).__name__}: {error}"[:MAX_MESSAGE]
        run.details = "".join(traceback.format_exception(error))[-4 * MAX_MESSAGE :]
    return run


def _unrepeatable(first: Outputs, repeat: Callable[[], Outputs], repeats: int) -> str:
    for number in range(2, repeats + 1):
        difference = _difference(first, repeat())
        if agree(bool(difference)):
            return difference and f"repeat {number} of {repeats} differs: {difference}"
    return ""


def _difference(first: Outputs, again: Outputs) -> str:
    """Bit for bit, so that NaN equals itself and the two zeros differ."""
    if first.keys() != again.keys():
        return f"it has {len(again)} outputs, and the first had {len(first)}"
    for name, old in first.items():
        new = again[name]
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            return f"{name} is {new.dtype} {list(new.shape)}, and was {old.dtype} {list(old.shape)}"
        if old.numel() and (differs := (_bytes(old) != _bytes(new)).any(dim=1)).any():
            place = int(differs.byte().argmax())
            index = [int(each) for each in np.unravel_index(place, old.shape)]
            return (
                f"{name}{index} is {new[tuple(index)].item()}, and was {old[tuple(index)].item()}; "
                f"{int(differs.sum())} of {old.numel()} elements differ"
            )
    return ""


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A row for each element."""
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    flat.view(tensor.shape).copy_(tensor)
    return flat.view(torch.uint8).view(tensor.numel(), -1)


def _timing(job: Job, call: Call, device: torch.device) -> Timing:
    seconds = min(PHASE_SECONDS, job.timeout / 10)  # All phases together must fit the timeout.
    _samples(call, job.warm_up_calls, seconds)
    for _ in range(1 + RETRIES):
        samples = _samples(call, job.timed_calls, seconds)
        median = statistics.median(samples)
        low, high = np.percentile(samples, [25, 75])
        if is_stable := not agree(bool(high - low > UNSTABLE_SPREAD * median)):
            break
    on_device = devices.kernel_seconds(device, call.run, len(samples))
    return Timing(wall=median or None, device=on_device, samples=len(samples), is_stable=is_stable)


def _samples(call: Call, most: int, seconds: float) -> list[float]:
    samples: list[float] = []
    spent = 0.0
    while len(samples) < most and agree(spent) < seconds:
        start = time.perf_counter()
        call.run()
        samples.append(time.perf_counter() - start)
        spent += samples[-1]
    return samples
