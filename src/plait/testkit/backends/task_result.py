"""The `TaskResult` with which a backend makes an executor."""

from plait.testkit.backends.interface import ExecutionRequest
from plait.testkit.executors.base import DistTaskInfo, OutputData, TaskResult
from plait.testkit.job import Job, Node
from plait.testkit.plugins.atk_support import TASK_TYPES

own_rank: DistTaskInfo | None = None  # set in a rank's process, when it has joined its group


def make_task_result(job: Job, node: Node, device: int, request: ExecutionRequest) -> TaskResult:
    return TaskResult(
        case_config=request.case,
        name=node.plugin_name or node.name,
        backend=node.traits.atk_name or node.backend,
        device_id=device,
        output_info_list=[
            OutputData(info.dtype, list(info.shape), list(info.stride))
            for info in request.reference or ()
        ],
        task_type=[kind for task in job.tasks for kind in TASK_TYPES[task]],
        is_benchmark_task=request.is_benchmark,
        is_dist=own_rank is not None,
        dist_task_info=own_rank,
    )
