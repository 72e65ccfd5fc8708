"""The process group that a program holds."""

import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import plait
from plait.torch import dispatcher, functional
from plait.torch.calls import GroupCalls
from plait.torch.dispatcher import BackendPlait, forwarding
from plait.torch.errors import translated
from plait.torch.naming import NamedGroup
from plait.torch.release import HAS_PYTHON_BACKENDS
from plait.torch.tracing import never_compiled

# Other names under which PyTorch calls a method.
ALIASES = {
    "_allgather_base": "all_gather_single",
    "allgather_into_tensor_coalesced": "all_gather_single_coalesced",
    "_reduce_scatter_base": "reduce_scatter_single",
    "reduce_scatter_tensor_coalesced": "reduce_scatter_single_coalesced",
    "alltoall_base": "all_to_all_single",
}
RECORDER_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")


@never_compiled
class ProcessGroupPlait(NamedGroup):
    """A process group on a Communicator.

    The core takes a plain call at once, and GroupCalls any other. A call goes through PyTorch's
    dispatcher only if that has something to do: for a tool that records, or for a special tensor.
    """

    def __init__(self, store: Any, calls: GroupCalls, timeout: timedelta) -> None:
        super().__init__(store, calls.communicator.rank, calls.communicator.size, calls.name)
        self._calls, self.communicator = calls, calls.communicator
        self._recorder: Any = None
        if not HAS_PYTHON_BACKENDS:
            functional.register_kernels()
            return
        self._backend = BackendPlait(calls, timeout)
        self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, self._backend)
        self._set_default_backend(self.BackendType.CUSTOM)
        if os.environ.get("TORCH_DIST_NAN_CHECK") == "1":
            calls.always_dispatch()

    def setGroupDesc(self, description: str) -> None:
        """The last step in the making of a group, and so the time to start its flight recorder."""
        super().setGroupDesc(description)
        size = next(filter(None, map(os.environ.get, RECORDER_VARIABLES)), "0")
        if HAS_PYTHON_BACKENDS and size != "0" and self._recorder is None:
            self._recorder = torch._C._distributed_c10d.FlightRecorderHook.attach(self)  # type: ignore[attr-defined]
            self._calls.always_dispatch()

    _set_group_desc = setGroupDesc

    def set_timeout(self, timeout: timedelta) -> None:
        (self._backend if HAS_PYTHON_BACKENDS else self._calls).set_timeout(timeout)

    def shutdown(self) -> None:
        if self._recorder is not None:
            self._recorder.remove()
        self._calls.shutdown()

    def _get_sequence_number_for_group(self) -> int:
        return self._calls.sequence_number()

    def _set_sequence_number_for_group(self) -> None:
        """All ranks count from zero."""

    abort, monitored_barrier = forwarding("abort"), forwarding("monitored_barrier")
    _start_coalescing = forwarding("start_coalescing")
    _end_coalescing = forwarding("end_coalescing")

    if HAS_PYTHON_BACKENDS:
        gather_single = dispatcher.gather_single

        def register_pre_hook(self, *arguments: Any) -> None:
            self._calls.always_dispatch()
            super().register_pre_hook(*arguments)  # type: ignore[misc]

        def register_post_hook(self, *arguments: Any) -> None:
            self._calls.always_dispatch()
            super().register_post_hook(*arguments)  # type: ignore[misc]

    else:

        def _get_backend(self, device: torch.device) -> Any:
            raise translated(needs_backend("_get_backend, which _set_pg_timeout calls too,"))


def needs_backend(feature: str) -> plait.ArgumentError:
    return plait.ArgumentError(
        f"{feature} needs PyTorch 2.14 or later with the plait backend; this is {torch.__version__}"
    )


_general = dispatcher.dispatching_if_needed if HAS_PYTHON_BACKENDS else forwarding
for _name in dispatcher.OPERATIONS:
    setattr(ProcessGroupPlait, _name, dispatcher.with_plain_first(_name, "direct", _general(_name)))
for _alias, _name in ALIASES.items():
    # PyTorch 2.14 maps these itself, and would take an override of both names for two methods.
    _owner, _name = (
        (dist.ProcessGroup, _alias) if HAS_PYTHON_BACKENDS else (ProcessGroupPlait, _name)
    )
    setattr(ProcessGroupPlait, _alias, vars(_owner)[_name])
