"""Reads MSCCL++ JSON execution plans.

The way is from the `document` by `resolving` to a `program`; then, for each of its `sizes`, by
`unrolling` to `steps`, which `packets` and `order` connect and `lowering` writes as a plan.
"""

from collections.abc import Iterable
from itertools import islice

from plait._formats.mscclpp import hazards, quirks
from plait._formats.mscclpp.buffers import Buffers, collective_of
from plait._formats.mscclpp.document import decode
from plait._formats.mscclpp.lowering import lower
from plait._formats.mscclpp.order import HappensBefore
from plait._formats.mscclpp.packets import await_packets
from plait._formats.mscclpp.resolving import resolve
from plait._formats.mscclpp.sizes import sizes_to_prove
from plait._formats.mscclpp.unrolling import Kernel
from plait._formats.schedule import Case, Claim, Schedule, Source
from plait.plan.collective import CUSTOM, ROOTED
from plait.plan.finding import few_of_each_kind

MAX_NOP_NOTES = 3
IN_ORDER = "as a block's first threads both wait and move packets"


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    document = decode(source.text)
    collective = collective_of(document, claim)
    program, findings = resolve(source, document)
    op_count = sum(1 for _ in program.ops())
    if findings:
        return [Schedule((), op_count, findings=few_of_each_kind(findings))]

    findings = quirks.misread_scratch(program)
    warnings = quirks.quirk_warnings(program)
    notes = list(islice(quirks.missing_nop_notes(program), MAX_NOP_NOTES))
    notes += quirks.double_store_notes(program)
    if collective.name == CUSTOM:
        notes.append("the plan does not say what it computes, so its results are not checked")
    elif collective.name in ROOTED and claim.root is None:
        notes.append("the root is taken to be rank 0")

    cases = []
    for size in sizes_to_prove(program):
        buffers = Buffers(document, collective, size.units)
        for in_order in (False, True):
            kernel = Kernel(program, size, in_order)
            await_packets(kernel)
            order = HappensBefore(kernel)
            order.resolve()
            condition = ", ".join(filter(None, (size.condition, IN_ORDER if in_order else "")))
            plan = lower(document.name or source.path.stem, kernel, buffers)
            cases.append(Case(plan, condition))
            findings += kernel.findings
            if not in_order:
                warnings += hazards.order_warnings(kernel, order)
            if not kernel.splits_packet_ops:
                break
    warnings += hazards.reuse_warnings(program)
    return [
        Schedule(
            tuple(cases),
            op_count,
            findings=few_of_each_kind(dict.fromkeys(findings)),
            warnings=tuple(dict.fromkeys(warnings)),
            notes=tuple(notes),
        )
    ]
