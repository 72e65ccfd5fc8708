"""A compiled graph: its arena, and the running of its steps."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from plait.errors import ArgumentError, PlaitError
from plait.graph.arguments import Parameters, as_operand
from plait.graph.building import Declared, Graph
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Array, Context, World
from plait.graph.planning import GraphPlan, Options, Slot, plan_graph
from plait.graph.sizing import Node
from plait.graph.spec import ALIGNMENT

if TYPE_CHECKING:
    from plait import Communicator


class Skipped(NamedTuple):
    inputs: tuple[str, ...]  # those that the data came from, such as "jpeg[3]"
    reason: str


class Results(dict[str, Any]):
    """The outputs by name; a missing one is None. `skipped` is what this rank left out."""

    skipped: list[Skipped]


class Run:
    """The state of one call."""

    def __init__(self, steps: int, is_threaded: bool) -> None:
        self.values: dict[Node, Array | None] = {}
        self.skipped: list[Skipped] = []
        self.failure: BaseException | None = None
        self.may_communicate = True
        self.done = [threading.Event() for _ in range(steps if is_threaded else 0)]


def compile_graph(
    graph: Graph, comm: "Communicator | None", options: Options, views: bool
) -> "Program":
    if comm is None:
        plan = plan_graph(graph, World(), options)
        return Program(plan, None, plan.arena_bytes, views)
    from plait import Communicator
    from plait.graph.team import agree_on_plan, on_every_rank

    if not isinstance(comm, Communicator):
        raise GraphError(f"comm is a {type(comm).__name__}; allowed: a Communicator, or None")
    plan = on_every_rank(comm, lambda: plan_graph(graph, World(comm.rank, comm.size), options))
    arena_bytes = agree_on_plan(comm, plan)
    return on_every_rank(comm, lambda: Program(plan, comm, arena_bytes, views))


class Program:
    """Call it with the graph's inputs, by name. Calls from several threads take turns."""

    def __init__(
        self, plan: GraphPlan, comm: "Communicator | None", arena_bytes: int, views: bool
    ) -> None:
        self.plan, self.arena = plan, _allocate(arena_bytes, comm)
        self._views, self._parameters = views, Parameters(plan.inputs)
        self._contexts = [
            Context(step.node.spec, self._memory(step.output), self._memory(step.workspace), comm)
            for step in plan.steps
        ]
        by_thread: dict[int, list[int]] = {}
        for number, step in enumerate(plan.steps):
            self._contexts[number].operands = step.node.operand_specs
            by_thread.setdefault(step.turn.thread, []).append(number)
        # The caller's thread takes the last lane, so that Ctrl-C reaches a collective that waits.
        *self._side_lanes, self._own_lane = [by_thread[t] for t in sorted(by_thread)] or [[]]
        self._pool = ThreadPoolExecutor(len(self._side_lanes) or 1, "plait-lane")
        self._lock = threading.Lock()
        self._roll_call = None
        if comm is not None and any(step.operator.lane == "communication" for step in plan.steps):
            from plait.graph.team import RollCall

            self._roll_call = RollCall(comm, plan)

    def __call__(self, /, **inputs: Any) -> Results:
        with self._lock:
            run = Run(len(self.plan.steps), bool(self._side_lanes))
            self._take(run, inputs)
            lanes = [self._pool.submit(self._run_lane, run, lane) for lane in self._side_lanes]
            try:
                self._run_lane(run, self._own_lane)
            finally:
                if lanes:
                    wait(lanes)  # Nothing may still be writing to the arena at the next call.
            if self._roll_call is not None and run.may_communicate:
                self._roll_call.hold(run.failure)
            if run.failure is not None:
                raise run.failure
            return self._results(run)

    def _take(self, run: Run, inputs: dict[str, Any]) -> None:
        try:
            given = self._parameters.spread(inputs)
        except ArgumentError as error:
            run.failure = error
            return
        for node, data in zip(self.plan.inputs, given, strict=True):
            try:
                run.values[node] = as_operand(data, node.spec)
            except Exception as error:
                self._note(run, node, error)

    def _run_lane(self, run: Run, numbers: list[int]) -> None:
        try:
            for number in numbers:
                for awaited in self.plan.steps[number].turn.after:
                    run.done[awaited].wait()
                self._run_step(run, number)
                if run.done:
                    run.done[number].set()
        except BaseException as error:
            run.failure, run.may_communicate = error, False
            if self._roll_call is not None:
                self._roll_call.leave()
            for event in run.done:
                event.set()
            raise

    def _run_step(self, run: Run, number: int) -> None:
        step, context = self.plan.steps[number], self._contexts[number]
        node, operator = step.node, step.operator
        operands = [run.values.get(operand) for operand in node.operands]
        run.values[node] = None
        if operator.lane == "communication":
            context.shapes = [None if operands[0] is None else operands[0].shape]
            if self._roll_call is not None and run.may_communicate:
                try:
                    context.shapes = self._roll_call.hold(run.failure, context.shapes[0])
                except Exception as error:
                    run.failure, run.may_communicate = error, False
                    return
            elif run.failure is not None:
                return
            # Past the roll call the others are in the collective, whatever another lane finds.
            if not operator.takes_missing and None in context.shapes:
                return
        elif run.failure is not None or not (
            operator.takes_missing or all(operand is not None for operand in operands)
        ):
            return
        try:
            run.values[node] = context.settle(operator.run(context, *operands))
        except Exception as error:
            self._note(run, node, error)

    def _note(self, run: Run, node: Node, error: Exception) -> None:
        sources = tuple(_input_labels(node))
        if isinstance(error, InputError) and self.plan.options.on_error == "skip":
            run.values[node] = None
            run.skipped.append(Skipped(sources, str(error)))
            return
        place = f"{node}, on {sources[0]}" if node.operands and len(sources) == 1 else str(node)
        if isinstance(error, InputError):
            error.inputs = sources
        if isinstance(error, PlaitError):
            error.args = (f"{place}: {error}",)
        else:
            error.add_note(f"in {place}")
        run.failure = run.failure or error

    def _results(self, run: Run) -> Results:
        results = Results()
        for name, node in self.plan.outputs.items():
            value = run.values[node]
            results[name] = None if value is None else value.view() if self._views else value.copy()
        results.skipped = run.skipped
        return results

    def _memory(self, slot: Slot) -> Array:
        return self.arena[slot.offset : slot.offset + slot.size]


def _allocate(size: int, comm: "Communicator | None") -> Array:
    try:
        memory = (np.empty if comm is None else comm.empty)((size + ALIGNMENT,), np.uint8)
    except (MemoryError, ValueError) as error:
        raise GraphError(f"the arena of {size} bytes cannot be allocated: {error}") from None
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def _input_labels(node: Node) -> Iterable[str]:
    pending, seen = [node], {node}
    for each in pending:
        if isinstance(each.maker, Declared):
            yield each.maker.label
        pending += [operand for operand in dict.fromkeys(each.operands) if operand not in seen]
        seen.update(each.operands)
