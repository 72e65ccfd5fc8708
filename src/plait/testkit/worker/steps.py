"""What a worker does for each step of the pipeline."""

import hashlib
import io
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch

from plait.errors import PlaitError
from plait.testkit import pipeline, sources, tensor_file
from plait.testkit.backends.interface import Backend, ExecutionRequest
from plait.testkit.backends.tasks import failed
from plait.testkit.cases.description import describe_inputs
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import CaseConfig, parse_case
from plait.testkit.data.arguments import make_inputs, parameter_values
from plait.testkit.executors.callables import admitting_new_operators
from plait.testkit.job import Job, SavedItem
from plait.testkit.pipeline import StepRequest, StepResult, WorkerId
from plait.testkit.plugins.loader import load_plugins
from plait.testkit.results import OutputInfo, Run
from plait.testkit.saved import cases as saved
from plait.testkit.store import Store
from plait.testkit.values import Outputs
from plait.testkit.worker.backends import open_backend
from plait.testkit.worker.judge import Evidence, judge, require_judgeable
from plait.testkit.worker.readiness import require_ready

INPUTS = "inputs"


class StepRunner:
    """The runner of one worker's steps, inside its process."""

    def __init__(self, job: Job, worker_id: WorkerId, store: Store) -> None:
        self._job, self._worker_id, self._store = job, worker_id, store
        self._backend: Backend | None = None

    def perform(self, request: StepRequest) -> StepResult:
        step, start = request.step, time.perf_counter()
        if any(r.step.action == "make_data" and r.run.outcome != "ok" for r in request.earlier):
            return pipeline.ended(step, "skipped", "the case has no data")
        actions = {
            "start": self._start,
            "make_data": self._make_data,
            "run": self._run,
            "compare": self._compare,
        }
        try:
            step_result = actions[step.action](request)
        except BaseException as error:  # A plugin may even call sys.exit.
            failure = failed(error)
            step_result = pipeline.ended(step, "error", failure.message, failure.details)
        step_result.run.seconds = time.perf_counter() - start
        step_result.sources = sources.take(with_loaded=self._job.loads_code)
        return step_result

    def _start(self, request: StepRequest) -> StepResult:
        sources.begin(with_loaded=self._job.loads_code)
        with admitting_new_operators() if self._job.plugins else nullcontext():
            load_plugins(self._job.plugins)
        sources.note([torch.__file__, *(p for p in self._job.plugins if Path(p).is_file())])
        if self._worker_id.node is None:
            require_ready(self._job, self._worker_id)
        else:
            node = pipeline.node_at(self._job, self._worker_id)
            sources.note(path for path in (node.library, node.header) if path)
            self._backend = open_backend(self._job, node, self._worker_id.device)
        return pipeline.ended(request.step, "ok")

    def _make_data(self, request: StepRequest) -> StepResult:
        job, case = self._job, parse_case(request.case, self._job)
        require_judgeable(job, case)
        inputs = make_inputs(case, job)
        with self._store.writing(request.key, INPUTS, travels=False) as file:
            tensor_file.dump(vars(inputs), file)
        step_result = pipeline.ended(request.step, "ok")
        made = list(parameter_values(case, inputs))
        step_result.inputs = describe_inputs(request.case, made, is_drawn=job.input_folder is None)
        if len({node.host for node in job.nodes if node.runs}) > 1:
            with self._store.reading(request.key, INPUTS) as file:
                assert isinstance(file, io.BufferedReader)
                step_result.inputs_digest = hashlib.file_digest(file, "blake2b").hexdigest()
        if self._saves("input", request):
            saved.save_inputs(job, case, inputs)
        return step_result

    def _run(self, request: StepRequest) -> StepResult:
        job, step, case = self._job, request.step, parse_case(request.case, self._job)
        node = pipeline.node_at(job, step.worker_id)
        reference = self._reference(request, case) if node.traits.needs_reference else None
        if node.traits.needs_reference and reference is None and case.expected_error_msg is None:
            return pipeline.ended(step, "skipped", "no reference gave outputs to size its own from")
        with self._store.reading(request.key, INPUTS) as file:
            inputs = InputDataset(**tensor_file.load(file))
        assert self._backend is not None
        run, outputs = self._backend.execute(
            ExecutionRequest(case, inputs, step.is_benchmark, reference)
        )
        run.node, run.is_benchmark = node.name, step.is_benchmark
        run.outputs = _described(outputs)
        if run.outcome == "ok" and "accuracy" in job.tasks:
            travels = node.host != job.nodes[0].host
            with self._store.writing(request.key, self._item(run), travels) as file:
                tensor_file.dump(outputs, file)
        if run.outcome == "ok" and self._saves("output", request):
            saved.save_outputs(job, case, run, outputs)
        if self._saves("input_final", request):
            saved.save_final_inputs(job, case, run, inputs)
        return StepResult(step, run)

    def _saves(self, item: SavedItem, request: StepRequest) -> bool:
        return item in self._job.save and not request.is_trial

    def _reference(self, request: StepRequest, case: CaseConfig) -> list[OutputInfo] | None:
        for node in self._job.nodes:
            if node.saved_outputs is not None:
                return _described(saved.load_outputs(self._job, case, node))
            for run in _runs(request):
                if run.node == node.name and run.outcome == "ok" and not run.is_benchmark:
                    return run.outputs
        return None

    def _compare(self, request: StepRequest) -> StepResult:
        job, case = self._job, parse_case(request.case, self._job)
        if len({r.inputs_digest for r in request.earlier if r.step.action == "make_data"}) > 1:
            raise PlaitError(
                "the machines drew different inputs from one seed; "
                "install the same releases of Plait, NumPy and PyTorch on all"
            )
        ran = [Evidence(run, partial(self._outputs, request.key, run)) for run in _runs(request)]
        step_result = pipeline.ended(request.step, "ok")
        step_result.result = judge(job, case, ran + self._saved_evidence(case))
        return step_result

    def _saved_evidence(self, case: CaseConfig) -> list[Evidence]:
        job, evidence = self._job, []
        for node in job.nodes:
            if not node.runs:
                run = Run(node=node.name, implementation=node.saved_outputs or "")
                if node.saved_timings is not None:
                    run.timing = saved.load_timing(job, case, node)
                    run.implementation = node.saved_timings
                    sources.note([node.saved_timings], is_code=False)
                elif "accuracy" in job.tasks and (node.compares or node is job.nodes[0]):
                    run.changed_inputs = saved.load_changed_inputs(job, case, node)
                evidence.append(Evidence(run, partial(saved.load_outputs, job, case, node)))
        if job.benchmark_outputs is not None:
            run = Run(
                node=pipeline.BENCHMARK, is_benchmark=True, implementation=job.benchmark_outputs
            )
            load: Callable[[], Outputs] = partial(saved.load_benchmark_outputs, job, case)
            evidence.append(Evidence(run, load))
        return evidence

    def _outputs(self, key: str, run: Run) -> Outputs:
        with self._store.reading(key, self._item(run)) as file:
            outputs: Outputs = tensor_file.load(file)
        return outputs

    def _item(self, run: Run) -> str:
        """By position, since a node's name need not be a file's."""
        if run.is_benchmark:
            return pipeline.BENCHMARK
        return str([node.name for node in self._job.nodes].index(run.node))


def _runs(request: StepRequest) -> list[Run]:
    return [step_result.run for step_result in request.earlier if step_result.step.action == "run"]


def _described(outputs: Outputs) -> list[OutputInfo]:
    return [
        OutputInfo(name=name, dtype=str(x.dtype), shape=list(x.shape), stride=list(x.stride()))
        for name, x in outputs.items()
    ]
