"""A node with a process group: one rank for each of its devices, and every rank runs every case."""

import os
from collections.abc import Callable
from datetime import timedelta

import msgspec
import torch
import torch.distributed as dist

from plait._system import memfd_create
from plait.errors import PlaitError
from plait.testkit.backends import task_result
from plait.testkit.backends.child_pool import ChildPool, first_failure
from plait.testkit.backends.devices import DEVICE_TYPES
from plait.testkit.backends.interface import Backend, Execution, ExecutionRequest
from plait.testkit.executors.base import DistTaskInfo
from plait.testkit.job import LONGEST_TIMEOUT, Job, Node
from plait.testkit.results import Run, Timing

# The worker's own timeout is to come first, so that a hang is reported as one.
GROUP_PATIENCE_SECONDS = 600


class RanksBackend:
    def __init__(self, job: Job, node: Node, open_on: Callable[[int], Backend]) -> None:
        self._job, self._node, self._open_on = job, node, open_on
        self._group = (node.group or "gloo").lower()
        names = [f"rank {rank}" for rank in range(len(node.devices))]
        self._ranks = ChildPool(job, names, self._join)
        # The rendezvous is a file with no name, so a killed worker leaves nothing behind.
        self._rendezvous = memfd_create("plait-ranks")
        self._ranks.start()

    def execute(self, request: ExecutionRequest) -> Execution:
        count = len(self._node.devices)
        if not self._ranks.are_alive():
            self._ranks.stop()
            os.ftruncate(self._rendezvous, 0)
            self._ranks.start()
        done = self._ranks.execute([_for_rank(request, rank) for rank in range(count)])
        if failure := first_failure(done):
            return Execution(self._ranks.named(*failure), {})
        outputs = {
            f"rank_{rank}/{name}": tensor
            for rank in range(count)
            for name, tensor in done[rank].outputs.items()
        }
        run = _merged([done[rank].run for rank in range(count)])
        run.implementation = f"{run.implementation} {count} ranks over {self._group}".strip()
        return Execution(run, outputs)

    def _join(self, rank: int) -> Backend:
        node, size = self._node, len(self._node.devices)
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
        torch.set_num_threads(max(1, torch.get_num_threads() // size))
        backend = self._open_on(node.devices[rank])
        if self._group == "plait":
            import plait.torch  # noqa: F401
        if self._group not in dist.Backend.backend_list or not _is_built(self._group):
            known = ", ".join(filter(_is_built, dist.Backend.backend_list))
            raise PlaitError(f"there is no process-group backend {self._group!r}; known: {known}")
        seconds = min(self._job.timeout, LONGEST_TIMEOUT) + GROUP_PATIENCE_SECONDS
        init_method = f"file:///proc/self/fd/{self._rendezvous}"
        dist.init_process_group(
            self._group, init_method, timedelta(seconds=seconds), world_size=size, rank=rank
        )
        # A group's first call connects and loads code, which no case should be charged with.
        dist.all_reduce(torch.zeros(1, device=DEVICE_TYPES.get(self._group, "cpu")))
        task_result.own_rank = DistTaskInfo(rank, size, self._group, init_method, node.is_baseline)
        return backend


def _is_built(group: str) -> bool:
    return group not in ("undefined", "fake") and dist.is_backend_available(group)


def _for_rank(request: ExecutionRequest, rank: int) -> ExecutionRequest:
    """With the rank's own part of the reference, if that had ranks too."""
    prefix = f"rank_{rank}/"
    if not any(info.name.startswith("rank_") for info in request.reference or ()):
        return request
    own = [
        msgspec.structs.replace(info, name=info.name.removeprefix(prefix))
        for info in request.reference or ()
        if info.name.startswith(prefix)
    ]
    return request._replace(reference=own)


def _merged(runs: list[Run]) -> Run:
    """A node is as slow as its slowest rank, and as large as its largest."""
    merged = Run(node="", implementation=runs[0].implementation)
    merged.faults = [f"rank {n}: {fault}" for n, run in enumerate(runs) for fault in run.faults]
    if runs[0].changed_inputs is not None:
        changed = (label for run in runs for label in run.changed_inputs or ())
        merged.changed_inputs = list(dict.fromkeys(changed))
    if runs[0].unrepeatable is not None:
        told = (f"rank {n}: {run.unrepeatable}" for n, run in enumerate(runs) if run.unrepeatable)
        merged.unrepeatable = next(told, "")
    if timings := [run.timing for run in runs if run.timing is not None]:
        merged.timing = Timing(
            wall=max((each.wall for each in timings if each.wall), default=None),
            device=max((each.device for each in timings if each.device), default=None),
            samples=timings[0].samples,
            is_stable=all(each.is_stable for each in timings),
        )
    peaks = [run.peak_bytes for run in runs if run.peak_bytes is not None]
    merged.peak_bytes = max(peaks, default=None)
    return merged
