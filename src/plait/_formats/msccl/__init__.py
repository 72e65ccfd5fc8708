"""MSCCL's and RCCL's XML schedules; see docs/checker/msccl.md."""

import gc
from collections.abc import Iterable, Iterator
from dataclasses import replace

from plait._formats.msccl import faults, purpose, refusals
from plait._formats.msccl.diagnostics import Diagnostics
from plait._formats.msccl.hangs import find_hangs
from plait._formats.msccl.limits import note_limits
from plait._formats.msccl.loading import load
from plait._formats.msccl.lowering import lower, sketch
from plait._formats.msccl.model import Algo, Connection, MalformedError, Sizes
from plait._formats.msccl.parsing import parse
from plait._formats.msccl.traffic import FifoSimulation
from plait._formats.schedule import Case, Claim, Schedule, Source
from plait.plan import Collective
from plait.plan.finding import Finding

__all__ = ["read"]


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    steps, diagnostics = 0, Diagnostics()
    # A large file makes millions of objects that all stay, and searching them takes half the time.
    collects = gc.isenabled()
    gc.disable()
    try:
        algo = parse(source, diagnostics)
        refusals.warn_of_syntax(source, diagnostics)
        steps = sum(len(block.steps) for block in algo.blocks)
        return [_schedule(algo, claim, steps, diagnostics)]
    except MalformedError as error:
        return [Schedule((), steps, findings=(Finding("malformed", str(error), error.places),))]
    finally:
        if collects:
            gc.enable()


def _schedule(algo: Algo, claim: Claim, steps: int, diagnostics: Diagnostics) -> Schedule:
    collective = purpose.collective_of(algo.header, claim, diagnostics)
    sizes = purpose.buffer_sizes(algo.header, collective)
    owners = faults.find_owners(algo)
    for gpu in algo.gpus:
        load(gpu, diagnostics)
    if lacks_counts := purpose.lacks_counts(algo.header, claim):
        collective, sizes = purpose.with_own_sizes(algo, collective)
    faults.check_bounds(algo, sizes, diagnostics)
    faults.check_pairs(*owners, diagnostics)
    note_limits(algo, sizes, diagnostics)
    refusals.warn_of_sizes(algo, sizes, diagnostics)

    if collective.root is not None:
        basis = "as asked"
        if claim.root is None:
            messages = (
                _as_written(algo) if diagnostics.findings else FifoSimulation(algo, owners).messages
            )
            root = purpose.deduce_root(collective, messages)
            collective, basis = replace(collective, root=root), "to judge by the messages"
        diagnostics.notes.append(f"the file names no root; it is rank {collective.root}, {basis}")
    refusals.note_spelling(algo, diagnostics)
    cases: tuple[Case, ...]
    hangs: tuple[Finding, ...] = ()
    if diagnostics.findings:
        cases = (Case(sketch(next(_cases(algo, collective, sizes)).plan, diagnostics.findings)),)
    else:
        cases = tuple(_cases(algo, collective, sizes))
        hangs = find_hangs(algo, owners, cases[0].plan, diagnostics)
    return Schedule(
        cases,
        steps,
        findings=hangs,
        warnings=diagnostics.warnings,
        notes=tuple(diagnostics.notes),
        lacks_counts=lacks_counts and not diagnostics.findings,
    )


def _as_written(algo: Algo) -> list[Connection]:
    """In place of the messages of a schedule that cannot be played."""
    return [block.outgoing for block in algo.blocks if block.outgoing]


def _cases(algo: Algo, collective: Collective, sizes: Sizes) -> Iterator[Case]:
    """Any of them can serve all calls, as the runtime copies arrays that lie otherwise."""
    for is_allowed, condition, laid_out in (
        (algo.header.in_place, "in place", replace(collective, layout="aliased")),
        (algo.header.out_of_place, "out of place", replace(collective, layout="separate")),
    ):
        if is_allowed:
            yield Case(lower(algo, laid_out, sizes), condition)
            if collective.name == "broadcast":
                plan = lower(algo, purpose.with_roots_output(laid_out), sizes)
                yield Case(plan, f"{condition} with the root's output")
