"""A compiled graph: its arena, and the running of its steps."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np

from plait.errors import ArgumentError, PlaitError
from plait.graph.arguments import Parameters, as_operand
from plait.graph.attributes import whole
from plait.graph.draws import Draws
from plait.graph.errors import GraphError, InputError
from plait.graph.graph_plan import CompileOptions, GraphPlan, Slot
from plait.graph.interface import Array, Context, World
from plait.graph.planner import plan_graph
from plait.graph.samples import Samples
from plait.graph.shape_inference import Node
from plait.graph.skipping import Skipped, Skipping, input_labels
from plait.graph.spec import ALIGNMENT
from plait.graph.value import Recording

if TYPE_CHECKING:
    from plait import Communicator


class Results(dict[str, Any]):
    """The outputs by name; a missing one is None."""

    skipped: list[Skipped]  # what this rank left out
    kept: dict[str, list[int]]  # by list, the positions of the samples that it did not


class CallState:
    """The state of one call."""

    def __init__(self, samples: Samples) -> None:
        self.values: dict[Node, Array | None] = {}
        self.skipping = Skipping(samples)
        self.failure: BaseException | None = None
        self.may_communicate = True
        self.done: list[threading.Event] = []  # by step, if there are several threads


def compile_graph(
    graph: Recording, comm: "Communicator | None", options: CompileOptions, views: bool
) -> "Program":
    if comm is None:
        plan = plan_graph(graph, World(), options)
        return Program(plan, None, plan.arena_bytes, views)
    from plait import Communicator
    from plait.graph.sync import agree_on_plan, on_every_rank

    if not isinstance(comm, Communicator):
        raise GraphError(f"comm is a {type(comm).__name__}; allowed: a Communicator, or None")
    plan = on_every_rank(comm, lambda: plan_graph(graph, World(comm.rank, comm.size), options))
    arena_bytes = agree_on_plan(comm, plan)
    return on_every_rank(comm, lambda: Program(plan, comm, arena_bytes, views))


class Program:
    """A compiled graph.

    Call it with the graph's inputs, by name. Calls from several threads take turns.

    Unless it has collectives, it also works in a forked child, and can be pickled.
    """

    def __init__(
        self, plan: GraphPlan, comm: "Communicator | None", arena_bytes: int, views: bool
    ) -> None:
        self.plan, self._views, self._samples = plan, views, Samples(plan)
        self._parameters = Parameters(plan.inputs, self._samples.groups)
        by_thread: dict[int, list[int]] = {}
        for number, step in enumerate(plan.steps):
            by_thread.setdefault(step.assignment.thread, []).append(number)
        # The caller's thread takes the last lane, so that Ctrl-C reaches a collective that waits.
        *self._side_lanes, self._own_lane = [by_thread[t] for t in sorted(by_thread)] or [[]]
        self._status_exchange = None
        if comm is not None and any(step.operator.lane == "communication" for step in plan.steps):
            from plait.graph.sync import StatusExchange

            self._status_exchange = StatusExchange(comm, plan)
        self._lock = threading.Lock()
        self._seed, self._calls = plan.options.seed, 0
        self._set_up(comm, arena_bytes)
        _programs.add(self)

    def __call__(self, /, **inputs: Any) -> Results:
        with self._lock:
            if self._is_inherited:
                self._require_local("run in a forked child", GraphError)
                self._set_up(None, self.plan.arena_bytes)
            run = CallState(self._samples)
            self._calls += 1
            self._take(run, inputs)
            while self._run_pass(run):
                run.skipping.begin_pass()
            return self._results(run, inputs)

    def seed(self, seed: int) -> None:
        """Start the random operators' draws anew, as if it had been compiled with this seed."""
        with self._lock:
            self._seed, self._calls = whole("seed", seed), 0

    def __reduce__(self) -> tuple[Any, ...]:
        """By cloudpickle, as a user's operators are often closures. The arena is left behind."""
        import cloudpickle

        self._require_local("be pickled or copied", TypeError)
        return _restored, (cloudpickle.dumps(self.plan), self._views, self._seed, self._calls)

    def _set_up(self, comm: "Communicator | None", arena_bytes: int) -> None:
        """What belongs to one process. A child has no lanes' threads, and may share the arena."""
        self.arena = allocate(arena_bytes, comm)
        self._contexts = []
        for node, _, _, output, workspace in self.plan.steps:
            context = Context(node.spec, self._memory(output), self._memory(workspace), comm)
            context.operands = node.operand_specs
            self._contexts.append(context)
        self._draws = Draws(self.plan, self._contexts)
        self._entropy = int.from_bytes(os.urandom(16))  # So unseeded copies do not draw alike.
        self._pool = ThreadPoolExecutor(len(self._side_lanes) or 1, "plait-lane")
        self._is_inherited = False

    def _require_local(self, action: str, error: type[Exception]) -> None:
        if self._status_exchange is not None:
            raise error(
                f"a program with collectives belongs to its rank's process, and cannot {action}; "
                "compile the steps before the collectives as a program of their own"
            )

    def _take(self, run: CallState, inputs: dict[str, Any]) -> None:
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
            if data is None:
                run.skipping.note_missing(node)

    def _run_pass(self, run: CallState) -> bool:
        """Run every step. Returns whether any rank needs another pass to leave a sample out."""
        seed = self._entropy if self._seed is None else int(self._seed)
        self._draws.seed(seed, self.plan.world.rank, self._calls)  # A second pass draws the same.
        run.done = [threading.Event() for _ in self.plan.steps] if self._side_lanes else []
        lanes = [self._pool.submit(self._run_lane, run, lane) for lane in self._side_lanes]
        try:
            self._run_lane(run, self._own_lane)
        finally:
            if lanes:
                wait(lanes)  # Nothing may still be writing to the arena at the next call.
        again = run.skipping.end_pass()
        if self._status_exchange is not None and run.may_communicate:
            again = self._status_exchange.exchange(run.failure, again) is None
        if run.failure is not None:
            raise run.failure
        return again

    def _run_lane(self, run: CallState, numbers: list[int]) -> None:
        try:
            for number in numbers:
                for awaited in self.plan.steps[number].assignment.after:
                    run.done[awaited].wait()
                self._run_step(run, number)
                if run.done:
                    run.done[number].set()
        except BaseException as error:
            run.failure, run.may_communicate = error, False
            if self._status_exchange is not None:
                self._status_exchange.leave()
            for event in run.done:
                event.set()
            raise

    def _run_step(self, run: CallState, number: int) -> None:
        step, context = self.plan.steps[number], self._contexts[number]
        node, operator = step.node, step.operator
        operands = [run.values.get(operand) for operand in node.operands]
        run.values[node] = None
        skipping = run.skipping
        if node in skipping.bad:
            return
        if samples := self._samples.of_operands.get(node):
            operands = skipping.whole(samples, operands)
        is_stale = node in self._samples.after_join and skipping.is_stale()
        if operator.lane == "communication":
            context.shapes = [None if operands[0] is None else operands[0].shape]
            if self._status_exchange is not None and run.may_communicate:
                try:
                    shapes = self._status_exchange.exchange(
                        run.failure, is_stale, context.shapes[0]
                    )
                except Exception as error:
                    run.failure, run.may_communicate = error, False
                    return
                if shapes is None:
                    skipping.is_stale_elsewhere = True
                    return
                context.shapes = shapes
            elif run.failure is not None or is_stale:
                return
            # After the exchange the others are in the collective, whatever another lane finds.
            if not operator.takes_missing and None in context.shapes:
                return
        elif (
            run.failure is not None
            or is_stale
            or not (operator.takes_missing or all(operand is not None for operand in operands))
        ):
            return
        try:
            run.values[node] = context.settle(operator.run(context, *operands))
            if run.values[node] is None:
                skipping.note_missing(node)
        except Exception as error:
            self._note(run, node, error)

    def _note(self, run: CallState, node: Node, error: Exception) -> None:
        if isinstance(error, InputError) and self.plan.options.on_error == "skip":
            run.values[node] = None
            run.skipping.note_bad(node, str(error))
            return
        sources = tuple(input_labels(node))
        place = f"{node}, on {sources[0]}" if node.operands and len(sources) == 1 else str(node)
        if isinstance(error, InputError):
            error.inputs = sources
        if isinstance(error, PlaitError):
            error.args = (f"{place}: {error}",)
        else:
            error.add_note(f"in {place}")
        run.failure = run.failure or error

    def _results(self, run: CallState, inputs: dict[str, Any]) -> Results:
        results, samples, lost = Results(), self._samples, run.skipping.lost
        for name, node in self.plan.outputs.items():
            value = run.values[node]
            if lost:
                [value] = run.skipping.whole([samples.of_outputs[node]], [value])
            results[name] = None if value is None else value.view() if self._views else value.copy()
        results.skipped = run.skipping.report()
        results.kept = {
            name: [at for at in range(len(inputs[name])) if not lost & samples.at(name, at)]
            for group in samples.groups
            for name in group
        }
        return results

    def _memory(self, slot: Slot) -> Array:
        return self.arena[slot.offset : slot.offset + slot.size]


def allocate(size: int, comm: "Communicator | None") -> Array:
    try:
        memory = (np.empty if comm is None else comm.empty)((size + ALIGNMENT,), np.uint8)
    except (MemoryError, ValueError) as error:
        raise GraphError(f"the arena of {size} bytes cannot be allocated: {error}") from None
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


def _restored(pickled_plan: bytes, views: bool, seed: int | None, calls: int) -> Program:
    plan = pickle.loads(pickled_plan)
    program = Program(plan, None, plan.arena_bytes, views)
    program._seed, program._calls = seed, calls
    return program


def _after_fork() -> None:
    for program in _programs:
        # Another of the parent's threads may have held the lock.
        program._lock, program._is_inherited = threading.Lock(), True


_programs: WeakSet[Program] = WeakSet()
os.register_at_fork(after_in_child=_after_fork)
