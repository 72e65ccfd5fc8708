"""The device of a node: whether it is there, and what it can measure."""

import tracemalloc
from collections.abc import Callable
from importlib import import_module
from itertools import accumulate
from typing import Any

import torch
from torch.autograd.profiler import profile

from plait.errors import PlaitError
from plait.testkit.job import Node

CPU = torch.device("cpu")
DEVICE_TYPES = {"gpu": "cuda", "npu": "npu", "nccl": "cuda", "hccl": "npu"}
# Any call makes some Python objects. They would decide the ratio of two small operators.
INTERPRETER_NOISE_BYTES = 16 << 10


def open_device(node: Node, index: int) -> torch.device:
    wanted = node.group if node.traits.takes_group_device else node.backend
    if (kind := DEVICE_TYPES.get(wanted or "")) is None:
        return CPU
    if kind == "npu":
        try:
            import_module("torch_npu")
        except ImportError as error:
            raise PlaitError(
                f"{wanted} is not available: it needs an Ascend NPU and torch_npu ({error})"
            ) from None
    module = getattr(torch, kind)
    if not module.is_available():
        raise PlaitError(
            f"{wanted} is not available: PyTorch {torch.__version__} finds no {kind.upper()} device"
        )
    if index >= (count := module.device_count()):
        raise PlaitError(f"there is no {wanted} device {index}; this machine has {count}")
    module.set_device(index)
    return torch.device(kind, index)


def synchronize(device: torch.device) -> None:
    if device != CPU:
        getattr(torch, device.type).synchronize(device)


def kernel_seconds(device: torch.device, run: Callable[[], None], calls: int) -> float | None:
    """The mean for one call, if the profiler sees any kernel."""
    if device == CPU:
        return None
    with _profile(use_device=device.type) as profiler:
        for _ in range(calls):
            run()
    kernels = (each for each in profiler.function_events if each.device_type.name != "CPU")
    return float(sum(each.self_device_time_total for each in kernels)) / 1e6 / calls or None


def peak_bytes(device: torch.device, run: Callable[[], None]) -> int:
    """The most that the call had allocated at one time, its outputs included."""
    if device != CPU:
        module = getattr(torch, device.type)
        module.reset_peak_memory_stats(device)
        before = module.memory_allocated(device)
        run()
        return int(module.max_memory_allocated(device) - before)
    # PyTorch reports its allocations to its profiler, and NumPy and Python theirs to tracemalloc.
    with _profile(profile_memory=True) as profiler:
        tracemalloc.start()
        try:
            run()
            traced = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    events = [each for each in profiler.kineto_results.events() if each.name() == "[memory]"]
    changes = (each.nbytes() for each in sorted(events, key=lambda each: each.start_ns()))
    tensors: int = max(accumulate(changes, initial=0))
    return tensors + (traced if traced > INTERPRETER_NOISE_BYTES else 0)


def _profile(**settings: Any) -> Any:
    return profile(use_kineto=True, **settings)
