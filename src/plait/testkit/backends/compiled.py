"""The compile backend: each case goes through torch.compile and Inductor, on the CPU."""

import gc
from typing import Any

import torch
import torch._dynamo
import torch._inductor.config
from torch._dynamo.exc import BackendCompilerFailed
from torch._inductor.compile_fx import compile_fx

from plait._util.text import counted
from plait._util.tracebacks import summary
from plait.errors import PlaitError
from plait.testkit.backends.child_pool import ChildPool
from plait.testkit.backends.eager import EagerBackend
from plait.testkit.backends.interface import Backend, Execution, ExecutionRequest
from plait.testkit.errors import CaseError
from plait.testkit.executors import base
from plait.testkit.job import Job, Node
from plait.testkit.results import Run

CASES_PER_PROCESS = 16
RECOMPILE_LIMIT = 256  # within one case; past it the case is an error


class CompileBackend(EagerBackend):
    def __init__(self, job: Job, node: Node, device: int) -> None:
        super().__init__(job, node, device)
        dynamo, inductor = torch._dynamo.config, torch._inductor.config
        dynamo.suppress_errors, dynamo.fail_on_recompile_limit_hit = False, True
        dynamo.recompile_limit = dynamo.accumulated_recompile_limit = RECOMPILE_LIMIT
        dynamo.capture_dynamic_output_shape_ops = dynamo.capture_scalar_outputs = True
        dynamo.allow_rnn = True
        inductor.fallback_random = True  # Random operators then draw what the reference draws.
        inductor.compile_threads = 1
        self._graphs = 0
        try:
            self._compiled(base.invoke)(torch.sin, [torch.ones(64)], {})
        except Exception as error:
            raise PlaitError(
                f"torch.compile does not work here: {_first_paragraph(error)}"
            ) from error
        if not self._graphs:
            raise PlaitError("torch.compile is switched off here, as by TORCHDYNAMO_DISABLE")

    def execute(self, request: ExecutionRequest) -> Execution:
        torch.compiler.reset()
        self._graphs = 0
        run, outputs = super().execute(request)
        if run.outcome == "ok" and not self._graphs:
            message = "torch.compile captured no graph, so the case would only test eager PyTorch"
            return Execution(Run(node="", outcome="error", message=message), {})
        run.implementation = f"Inductor, {counted(self._graphs, 'graph')}"
        return Execution(run, outputs)

    def _callable(self, executor: Any) -> Any:
        if type(executor).__call__.__module__ == base.__name__:
            executor.invoke = self._compiled(base.invoke)
            return executor
        return self._compiled(executor.__call__)

    def _compiled(self, function: Any) -> Any:
        compiled = torch.compile(
            function, backend=self._inductor, dynamic=self._node.is_dynamic is True
        )

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return compiled(*args, **kwargs)
            except BackendCompilerFailed as error:
                raise CaseError(f"Inductor failed: {_first_paragraph(error)}") from error

        return call

    def _inductor(self, graph: Any, examples: list[Any]) -> Any:
        compiled = compile_fx(graph, examples)
        self._graphs += 1
        return compiled


class RecyclingBackend:
    """A backend that runs a warm one in a child process, which it replaces every so often.

    A process can never unload a compiled kernel, so it would grow with each case.
    """

    def __init__(self, job: Job, warm: Backend) -> None:
        self._child = ChildPool(job, ["the worker"], lambda _: warm)
        self._cases = 0
        gc.freeze()  # A collection in the child would copy all that the warm-up made.

    def execute(self, request: ExecutionRequest) -> Execution:
        if self._cases % CASES_PER_PROCESS == 0 or not self._child.are_alive():
            self._child.start()
        self._cases += 1
        run, outputs = self._child.execute([request])[0]
        return Execution(self._child.named(0, run), outputs)


def _first_paragraph(error: Exception) -> str:
    return summary(error).partition("\n\n")[0]
