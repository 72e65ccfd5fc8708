"""Sends the cases of a check through the test kit's pipeline, and shrinks one that fails."""

import json
import mmap
import sys
from copy import deepcopy
from importlib import import_module
from typing import NamedTuple

from plait.errors import ArgumentError, PlaitError
from plait.testing import _message
from plait.testing._arguments import Arguments
from plait.testing._cases import EXECUTOR, Case, listed
from plait.testing._functions import NUDGED, OPERATOR, REFERENCE, executor_for, name_of
from plait.testing._options import Options
from plait.testkit import pipeline
from plait.testkit.cases.fields import Fields
from plait.testkit.cases.model import parse_case
from plait.testkit.data.arguments import make_inputs
from plait.testkit.data.examples import PROVIDERS
from plait.testkit.engines.inheriting_server import InheritingServer
from plait.testkit.engines.local import LocalEngine
from plait.testkit.executors.callables import Operator
from plait.testkit.job import DEFAULT_TIMEOUT, LONGEST_TIMEOUT, Job, Node
from plait.testkit.plugins.registries import register
from plait.testkit.reports.phrases import failed_outputs
from plait.testkit.results import CaseResult
from plait.testkit.run.shrink import Shapes, smallest_failing, symptom
from plait.testkit.standards.accuracy import require_known
from plait.testkit.standards.catalog import wants_benchmark

EAGER_TIMEOUT, SHRINKING_SECONDS, NUDGES = 60, 5, 4

# What workers need is imported here, once, and not in each new copy of this process.
WORKER_MODULES = ("plait.testkit.worker.main", "plait.testkit.backends.eager", "numpy.random")
GRADIENT_MODULE = "torch.fx.experimental.symbolic_shapes"
COMPILER_MODULE = "plait.testkit.backends.compiled"
# These take seconds, and PyTorch imports them in the first call of some operators.
LAZY_MODULES = (GRADIENT_MODULE, "torch._dynamo")


class Verdict(NamedTuple):
    failure: str = ""  # the message
    refusal: str = ""  # why the case does not count


class Runner:
    """The workers of one check. They see this process as it is when they start."""

    def __init__(
        self, functions: tuple[Operator, Operator], arguments: Arguments, options: Options
    ) -> None:
        self._arguments, self._job = arguments, _job(options)
        self._dims = options.get("dims", {})
        self._name = name_of(functions[0])
        self._imported = mmap.mmap(-1, len(LAZY_MODULES))  # shared with the workers
        for name in (*WORKER_MODULES, *[COMPILER_MODULE] * bool(options.get("compile"))):
            import_module(name)
        by_node = dict(zip((OPERATOR, REFERENCE), functions, strict=True))
        executor = executor_for(by_node, arguments, options, self._note_imports)

        def prepare() -> None:
            register(EXECUTOR)(executor)
            PROVIDERS[EXECUTOR] = lambda _: arguments.examples

        self._prepare = prepare
        self._engine: LocalEngine | None = None

    def judge(self, case: Case) -> Verdict:
        result = self._evaluate(case.fields)
        if not result.is_failure:
            return Verdict()
        refusing = [REFERENCE] * case.is_variant + [OPERATOR] * case.may_raise
        troubled = [run for run in result.runs if run.outcome != "ok" and not run.is_benchmark]
        is_raised = all(run.is_operator_error for run in troubled)
        if is_raised and (runs := [run for run in troubled if run.node in refusing]):
            return Verdict(refusal=f"the {runs[0].node} refuses it: {runs[0].message}")
        if self._is_ill_conditioned(case.fields, result):
            return Verdict(
                refusal="the reference's own result hangs on the last bits of its inputs"
            )
        lines = _message.failure_lines(self._name, case.label, result)
        # Each trial of a hang would cost the whole timeout, and an error may be the reference's.
        if result.status != "timeout" and result.runs and all(r.node == OPERATOR for r in troubled):
            fields, result = self._shrunk(case.fields, result)
            lines += _message.shrunk_lines(result, self._inputs_of(fields))
        return Verdict("\n".join(lines))

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
        for name, was_imported in zip(LAZY_MODULES, self._imported[:], strict=True):
            if was_imported:
                import_module(name)
        self._imported.close()

    def _note_imports(self) -> None:
        self._imported[:] = bytes(
            bool(old) or name in sys.modules
            for name, old in zip(LAZY_MODULES, self._imported[:], strict=True)
        )

    def _evaluate(self, fields: Fields) -> CaseResult:
        text = json.dumps(fields)
        if self._engine is None:
            parse_case(text, self._job)  # The first one builds the parser, which workers inherit.
            if fields["backward"]:
                import_module(GRADIENT_MODULE)
            # Forks are most of what a small check costs, so the reference's worker also judges.
            stand_ins = {pipeline.main_worker_id(self._job): pipeline.WorkerId(None, REFERENCE)}
            self._engine = LocalEngine(
                self._job, lambda: InheritingServer(self._prepare), stand_ins
            )
            self._engine.start()
        request = pipeline.CaseRequest(fields["id"], "", text, wants_benchmark(self._job, text))
        [(_, step_results)] = self._engine.run([request])
        return pipeline.conclusion(request, step_results)

    def _is_ill_conditioned(self, fields: Fields, failure: CaseResult) -> bool:
        """Whether a drawn fp64 case leaves only rounding noise, as the gradient of a norm over one
        element does. In narrower dtypes the benchmark allows for that; here there is none.
        """
        failed = [check for _, check in failed_outputs(failure)]
        if not (self._arguments.shapes and failed) or not all(
            check.lacks_benchmark and check.dtype in ("float64", "complex128") for check in failed
        ):
            return False
        unexplained = {check.name for check in failed if check.worst}
        if len(unexplained) < len(failed):
            return False  # A shape, a dtype or a stride is wrong.
        for seed in range(NUDGES):  # The noise in a few elements may repeat by chance.
            nudged = self._evaluate(fields | {NUDGED: seed})
            unexplained -= {check.name for _, check in failed_outputs(nudged) if check.worst}
            if not unexplained:
                return True
        return False

    def _shrunk(self, fields: Fields, failure: CaseResult) -> tuple[Fields, CaseResult]:
        first: Shapes = tuple(tuple(each["shape"]) for each in fields["inputs"])
        failing = {first: (fields, failure)}

        def fails(shapes: Shapes) -> bool:
            if not self._is_allowed(first, shapes):
                return False
            trial = deepcopy(fields)
            for each, shape in zip(trial["inputs"], shapes, strict=True):
                each["shape"] = list(shape)
            result = self._evaluate(trial)
            if symptom(result) == symptom(failure) and not self._is_ill_conditioned(trial, result):
                failing[shapes] = trial, result
            return shapes in failing

        return failing[smallest_failing(first, fails, SHRINKING_SECONDS)]

    def _is_allowed(self, first: Shapes, shapes: Shapes) -> bool:
        """A kernel need not be right for other ranks, or for shapes that its names rule out."""
        if list(map(len, first)) != list(map(len, shapes)):
            return False
        extents: dict[str | int, int] = {}
        drawn = zip(self._arguments.shapes, shapes[len(self._arguments.examples) :], strict=True)
        return all(
            extents.setdefault(dim, extent if isinstance(dim, str) else dim) == extent
            and (dim not in self._dims or extent in listed(self._dims[str(dim)]))
            for given, shape in drawn
            for dim, extent in zip(given.pattern, shape, strict=True)
        )

    def _inputs_of(self, fields: Fields) -> list[object]:
        PROVIDERS[EXECUTOR] = lambda _: self._arguments.examples
        try:
            return make_inputs(parse_case(json.dumps(fields), self._job), self._job).args
        finally:
            del PROVIDERS[EXECUTOR]


def _job(options: Options) -> Job:
    mode = options.get("compile", False)
    operator = Node(
        name=OPERATOR, backend="compile" if mode else "cpu", is_dynamic=mode == "dynamic"
    )
    timeout = options.get("timeout", DEFAULT_TIMEOUT if mode else EAGER_TIMEOUT)
    job = Job(
        case_file=EXECUTOR,
        nodes=(operator, Node(name=REFERENCE, backend="cpu")),
        timeout=min(timeout, LONGEST_TIMEOUT),
        seed=options.get("seed", 0),
        standard=options.get("standard"),
    )
    try:
        require_known(job, None)
    except PlaitError as error:
        raise ArgumentError(str(error).partition("; give the --plugin")[0]) from None
    return job
