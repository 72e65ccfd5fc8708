"""A group's way through PyTorch's dispatcher, where the profiler and the tracers see its calls."""

import threading
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import plait
from plait._core import TorchCalls
from plait.torch import plain
from plait.torch.calls import GroupCalls
from plait.torch.errors import translated
from plait.torch.tensors import PLAIN_TYPES
from plait.torch.tracing import never_compile, never_compiled, require_replayable

_Backend: Any = torch._C._distributed_c10d.Backend

# The methods that return a Work, each with the collective that it counts as.
OPERATIONS = {
    "allreduce": "all_reduce",
    "allreduce_coalesced": "all_reduce",
    "reduce": "reduce",
    "broadcast": "broadcast",
    "allgather": "all_gather",
    "allgather_coalesced": "all_gather",
    "all_gather_single": "all_gather",
    "all_gather_single_coalesced": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "reduce_scatter_single": "reduce_scatter",
    "reduce_scatter_single_coalesced": "reduce_scatter",
    "gather": "gather",
    "scatter": "scatter",
    "alltoall": "all_to_all",
    "all_to_all_single": "all_to_all",
    "barrier": "barrier",
    "send": None,
    "recv": None,
    "recv_anysource": None,
}


class _Dispatch(threading.local):
    """The dispatcher wraps a Work in one that can only be waited for, so it is also passed here."""

    works: list[Any] | None = None  # a list while this thread is in `dispatching`


_dispatch = _Dispatch()

# Those of PyTorch's own groups, which keep only a backend's C++ half alive.
held_backends: set["BackendPlait"] = set()


def dispatching(name: str) -> Callable[..., Any]:
    """PyTorch's own method of a ProcessGroup, but returning Plait's Work if Plait took the call."""
    original, collective = getattr(dist.ProcessGroup, name), OPERATIONS[name]

    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        outer, works = _dispatch.works, list[Any]()
        _dispatch.works = works
        calls = getattr(self, "_calls", None)
        try:
            if calls:
                require_replayable(collective, (*arguments, *named.values()))
            work = original(self, *arguments, **named)
        except BaseException as error:
            if works or not calls:
                raise
            calls.refuse(collective, error)  # It did not get as far as the backend.
        finally:
            _dispatch.works = outer
        return works[0] if works else work

    # pybind11 knows by a frame's name that an override calls its base, and must not call it again.
    method.__code__ = method.__code__.replace(co_name=name)
    return never_compile(method)


def dispatching_if_needed(name: str) -> Callable[..., Any]:
    """The dispatcher costs time, and copies lazy tensors in ways that lose asynchronous results."""
    dispatch = dispatching(name)

    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        calls = self._calls
        if calls.is_hooked or calls.direct.is_observed() or _is_for_dispatcher(arguments):
            return dispatch(self, *arguments, **named)
        return getattr(calls, name)(*arguments, **named)

    return never_compile(method)


def _is_for_dispatcher(given: object) -> bool:
    """Whether it holds a tensor that is meta, a subclass, or wrapped by torch.func."""
    if isinstance(given, list | tuple):
        return any(map(_is_for_dispatcher, given))
    return isinstance(given, Tensor) and (
        type(given) not in PLAIN_TYPES
        or not given.is_cpu
        or torch._C._functorch.is_functorch_wrapped_tensor(given)
    )


def with_plain_first(name: str, plain_calls: str, general: Callable[..., Any]) -> Any:
    """A method that the core runs if it can. `plain_calls` is an attribute of GroupCalls."""
    if not (count := plain.ARGUMENTS.get(name)):
        return general
    native = getattr(TorchCalls, name)

    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        if len(arguments) == count and not named:
            try:
                if work := native(getattr(self._calls, plain_calls), *arguments):
                    return work
            except plait.PlaitError as error:
                raise translated(error) from None
        return general(self, *arguments, **named)

    return never_compile(method)


def forwarding(name: str) -> Callable[..., Any]:
    """A method that is that of the object's GroupCalls."""

    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        return getattr(self._calls, name)(*arguments, **named)

    return never_compile(method)


def _reporting(body: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        works = [] if _dispatch.works is None else _dispatch.works
        works.append(None)
        works[-1] = body(self, *arguments, **named)
        return works[-1]

    return never_compile(method)


def gather_single(self: Any, output: Tensor, input: Tensor, opts: Any) -> Any:
    """The dispatcher cannot pass this one to Python, so it goes as the gather of a list."""
    if opts.rootRank != self.rank():
        return self.gather([], [input], opts)
    if not output.is_contiguous() or output.numel() != input.numel() * self.size():
        error = plait.ArgumentError(
            f"gather_tensor has shape {tuple(output.shape)} and strides {output.stride()}; "
            f"allowed: {input.numel() * self.size()} contiguous elements"
        )
        self._get_backend(output.device)._calls.refuse("gather", error)
    blocks = output.detach().view(self.size(), *input.shape)
    return self.gather([list(blocks.unbind())], [input], opts)


@never_compiled
class BackendPlait(_Backend):  # type: ignore[misc]
    """What the dispatcher calls for a group's CPU tensors."""

    def __init__(self, calls: GroupCalls, timeout: timedelta) -> None:
        super().__init__(calls.communicator.rank, calls.communicator.size)
        self._calls, self.communicator = calls, calls.communicator
        self._options = _Backend.Options(calls.name, timeout)

    def shutdown(self) -> None:
        held_backends.discard(self)
        self._calls.shutdown()

    def abort(self) -> None:
        held_backends.discard(self)
        self._calls.abort()

    @property
    def options(self) -> Any:
        return self._options

    def getBackendName(self) -> str:
        """Never "gloo", which C++ would take as leave to cast it."""
        return "plait"

    def set_timeout(self, timeout: timedelta) -> None:
        self._calls.set_timeout(timeout)
        self._options._timeout = timeout

    _set_default_timeout = set_timeout

    def _get_sequence_number_for_group(self) -> int:
        return self._calls.sequence_number()

    def _set_sequence_number_for_group(self) -> None:
        """All ranks count from zero."""


for _name in (*OPERATIONS, "allreduce_sparse"):
    setattr(
        BackendPlait, _name, _reporting(with_plain_first(_name, "dispatched", forwarding(_name)))
    )
# Unless these are overridden, PyTorch looks each up in an endless recursion.
for _name in ("splitting", "coalescing", "time_estimate", "shrinking", "reconfigure", "window"):
    setattr(BackendPlait, f"supports_{_name}", False)
for _name in ("monitored_barrier", "start_coalescing", "end_coalescing"):
    setattr(BackendPlait, _name, forwarding(_name))


@cache
def mend_own_groups() -> None:
    """For a group of several backends, which is of PyTorch's own class.

    Without this, a Work of Plait's would never say that it is complete, or who sent its message.
    """
    for name in OPERATIONS:
        setattr(dist.ProcessGroup, name, dispatching(name))
    original = dist.ProcessGroup.gather_single  # type: ignore[attr-defined]

    def gather(self: Any, output: Tensor, input: Tensor, opts: Any) -> Any:
        is_ours = input.is_cpu and isinstance(self._get_backend(input.device), BackendPlait)
        return (gather_single if is_ours else original)(self, output, input, opts)

    dist.ProcessGroup.gather_single = never_compile(gather)  # type: ignore[attr-defined]
