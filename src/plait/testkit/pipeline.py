"""The pipeline: the steps that every case goes through. An engine decides how they travel."""

from typing import Literal, NamedTuple

from msgspec import Struct

from plait.errors import ArgumentError
from plait.testkit.job import Job, Node
from plait.testkit.results import CaseResult, Outcome, Run
from plait.testkit.sources import Source

BENCHMARK = "benchmark"
SPARE = f"({BENCHMARK})"  # the name of a node that serves only the high-precision run


class WorkerId(Struct, frozen=True):
    """The identity of a worker process. A worker with no node makes data and compares."""

    host: str | None
    node: str | None = None
    device: int = 0


class Assignment(Struct):
    """The first message to a new worker: which worker it is, and where its tensors go."""

    job: Job
    worker_id: WorkerId
    folder: str
    outbox: str | None = None  # the folder for what another machine will read


class PipelineStep(Struct, frozen=True):
    action: Literal["start", "make_data", "run", "compare"]
    worker_id: WorkerId
    is_benchmark: bool = False


class StepResult(Struct):
    """How a step ended, and what it tells the later ones. Tensors go through a store."""

    step: PipelineStep
    run: Run  # how the step itself ended, whatever its action
    inputs_digest: str = ""
    result: CaseResult | None = None
    inputs: list[str] = []  # in words
    sources: list[Source] = []  # the files that the worker has come to depend on meanwhile
    printed: str = ""  # the end of what the worker wrote meanwhile
    inline_items: dict[str, bytes] = {}  # see InlineStore


class StepRequest(Struct):
    """All that a worker needs for one step, beside the job."""

    step: PipelineStep
    key: str = ""  # names the case's tensors in the store
    case: str = ""  # as JSON
    earlier: list[StepResult] = []
    is_trial: bool = False  # see CaseRequest


class CaseRequest(NamedTuple):
    """A case on its way through an engine."""

    id: int
    name: str
    case: str  # as JSON
    wants_benchmark: bool
    is_trial: bool = False  # a variant made by shrinking, which must not replace the saved tensors


class Progress:
    """A case's way through its stages. An engine sends the requests, and adds their results."""

    def __init__(
        self, key: str, stages: list[list[PipelineStep]], case_request: CaseRequest | None
    ) -> None:
        self.key, self.steps = key, [step for stage in stages for step in stage]
        self._stages, self._case_request = iter(stages), case_request
        self._results: dict[PipelineStep, StepResult] = {}
        self._requested = 0

    @property
    def results(self) -> list[StepResult]:
        return [self._results[step] for step in self.steps if step in self._results]

    @property
    def is_finished(self) -> bool:
        return len(self._results) == len(self.steps)

    def add(self, step_result: StepResult) -> None:
        self._results[step_result.step] = step_result

    def next_requests(self) -> list[StepRequest]:
        """The next stage's; none while a step of the current one has no result."""
        if len(self._results) < self._requested:
            return []
        stage, asked = next(self._stages, []), self._case_request
        self._requested += len(stage)
        earlier = [each for each in self.results if each.step.action != "start"]
        case, is_trial = (asked.case, asked.is_trial) if asked else ("", False)
        return [StepRequest(step, self.key, case, earlier, is_trial) for step in stage]


def stages(job: Job, turn: int, wants_benchmark: bool) -> list[list[PipelineStep]]:
    """Stages follow each other; the steps of one run side by side. `turn` picks the devices."""
    runs = [(node, PipelineStep("run", _worker_id(node, turn))) for node in job.nodes if node.runs]
    references = [step for node, step in runs if not node.traits.needs_reference]
    dependants = [step for node, step in runs if node.traits.needs_reference]
    if wants_benchmark and "accuracy" in job.tasks and job.benchmark_outputs is None:
        dependants.append(
            PipelineStep("run", _worker_id(benchmark_node(job), turn), is_benchmark=True)
        )
    hosts = dict.fromkeys(step.worker_id.host for step in references + dependants)
    ordered = [
        [PipelineStep("make_data", WorkerId(host)) for host in hosts],
        references,
        dependants,
        [PipelineStep("compare", main_worker_id(job))],
    ]
    if job.is_timed:
        return [[step] for stage in ordered for step in stage]
    return [stage for stage in ordered if stage]


def conclusion(case_request: CaseRequest, step_results: list[StepResult]) -> CaseResult:
    result = _outcome(case_request, step_results)
    if result.is_failure:
        result.inputs = next((each.inputs for each in step_results if each.inputs), [])
    return result


def _outcome(case_request: CaseRequest, step_results: list[StepResult]) -> CaseResult:
    """The comparison's result, or else that of the first step that went wrong."""
    for step_result in step_results:
        if step_result.result is not None:
            return step_result.result
    broken = (each for each in step_results if each.run.outcome not in ("ok", "skipped"))
    first = min(broken, key=lambda each: each.step.is_benchmark)  # It may not have been needed.
    step, run = first.step, first.run
    stage = {"make_data": "preparing the case", "compare": "comparing"}.get(step.action, run.node)
    assert run.outcome != "ok"
    return CaseResult(
        id=case_request.id,
        name=case_request.name,
        status=run.outcome,
        message=f"{stage}: {run.message}",
        runs=[r.run for r in step_results if r.step.action == "run" or r.run is run],
    )


def ended(step: PipelineStep, outcome: Outcome, message: str = "", details: str = "") -> StepResult:
    node = step.worker_id.node or ""
    run = Run(
        node=node, is_benchmark=step.is_benchmark, outcome=outcome, message=message, details=details
    )
    return StepResult(step, run)


def worker_ids(job: Job) -> list[WorkerId]:
    """The workers that every run needs, which are started and checked before the first case."""
    workers = [
        _worker_id(node, turn)
        for node in job.nodes
        if node.runs
        for turn in range(len(node.devices))
    ]
    return list(
        dict.fromkeys([main_worker_id(job), *(WorkerId(p.host) for p in workers), *workers])
    )


def main_worker_id(job: Job) -> WorkerId:
    return WorkerId(job.nodes[0].host)


def node_at(job: Job, worker_id: WorkerId) -> Node:
    if any(node.name == worker_id.node for node in job.nodes):
        return job.node(str(worker_id.node))
    return benchmark_node(job)


def benchmark_node(job: Job) -> Node:
    """The last other node that suits, or else one made for the purpose, in a reference's role."""
    main, *others = job.nodes
    suited = [node for node in reversed(others) if _can_benchmark(job, node)]

    def drawbacks(node: Node) -> tuple[bool, ...]:
        has_other_ranks = (node.group is None) != (main.group is None)
        return not node.compares, has_other_ranks, node.host != main.host

    if suited:
        return min(suited, key=drawbacks)
    if main.group and _can_benchmark(job, main):
        return main  # No other node has the ranks.
    role = next((node for node in others if node.compares), main)
    return Node(
        name=SPARE,
        backend=job.benchmark_backend,
        plugin_name=None if role is main else role.plugin_name or role.name,
        host=main.host,
        is_baseline=role.is_baseline,
    )


def has_independent_benchmark(job: Job) -> bool:
    """Whether that run takes a reference's code: a kernel must not be its own truth."""
    main, node = job.nodes[0], benchmark_node(job)
    if node.name != SPARE:
        return node is not main and node.compares
    role = next((other for other in job.nodes[1:] if other.compares), None)
    is_rival = main.runs and main.backend == job.benchmark_backend
    return role is not None and role.runs and role.group is None and not is_rival


def require_sound(job: Job) -> None:
    """Refuse, before anything runs, a job that could give no verdict."""
    names = [node.name for node in job.nodes]
    if not names:
        raise ArgumentError("there is no node; give the one under test, then its references")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ArgumentError(f"two nodes are named {repeated[0]!r}")
    tested, *others = job.nodes
    references = [node for node in others if node.compares]
    providers = {
        "accuracy": ("outputs", [node for node in references if node.saved_timings is None]),
        "performance": ("timings", [node for node in references if node.saved_outputs is None]),
        "memory": ("memory figures", [node for node in references if node.runs]),
    }
    for task in job.tasks:
        if task in providers and not providers[task][1]:
            raise ArgumentError(
                f"there is no reference: the {task} task compares {tested.name} with another "
                f"node's {providers[task][0]}; add a node, such as ref=cpu"
            )
    served = ("accuracy",) if tested.saved_outputs is not None else ("performance",)
    if not tested.runs and (unserved := [task for task in job.tasks if task not in served]):
        raise ArgumentError(f"the {unserved[0]} task needs {tested.name} to run, but it is saved")
    sizers = [n for n in job.nodes if n.saved_outputs or (n.runs and not n.traits.needs_reference)]
    if not sizers and (running := [node for node in job.nodes if node.runs]):
        raise ArgumentError(
            f"there is no reference: an {running[0].backend} node's outputs are sized from those "
            "of another node; add one, such as ref=cpu"
        )


def _can_benchmark(job: Job, node: Node) -> bool:
    return node.runs and (node.backend == job.benchmark_backend or node.traits.takes_group_device)


def _worker_id(node: Node, turn: int) -> WorkerId:
    devices = node.devices[:1] if node.group else node.devices
    return WorkerId(node.host, node.name, devices[turn % len(devices)])
