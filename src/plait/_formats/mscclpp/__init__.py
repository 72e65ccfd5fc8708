"""Reads MSCCL++ JSON execution plans.

An `early` plan is first translated. The way is then from the `document` by `resolving` to a
`program`; and, for each of its `sizes`, by `unrolling` to `steps`, which `packets` and `order`
connect and `lowering` writes as a plan.
"""

from collections.abc import Iterable
from itertools import islice

from plait._formats.mscclpp import hazards, quirks
from plait._formats.mscclpp.buffers import Buffers, collective_of, name_of
from plait._formats.mscclpp.document import Document, check_limits
from plait._formats.mscclpp.early import decode_early
from plait._formats.mscclpp.lowering import lower
from plait._formats.mscclpp.order import HappensBefore
from plait._formats.mscclpp.packets import await_packets
from plait._formats.mscclpp.resolving import resolve
from plait._formats.mscclpp.sizes import sizes_to_prove
from plait._formats.mscclpp.unrolling import Kernel
from plait._formats.schedule import UNEVEN_ALL_TO_ALL, Case, Claim, Schedule, Source
from plait.plan.collective import CUSTOM, ROOTED
from plait.plan.finding import few_of_each_kind
from plait.plan.json_input import decode_json
from plait.plan.limits import LimitError, raised

MAX_OPS = 1 << 20
MAX_NOP_NOTES = 3
IN_ORDER = "as a block's first threads both wait and move packets"
TOO_LARGE = (
    "the plan is too large to work out the order of blocks that share a channel or a semaphore"
)


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    document = check_limits(_decode(source.text))
    lacks_counts = name_of(document, claim) == UNEVEN_ALL_TO_ALL
    collective = collective_of(document, claim)
    program, findings = resolve(source, document)
    op_count = sum(1 for _ in program.ops())
    if findings:
        return [Schedule((), op_count, findings=few_of_each_kind(findings))]

    findings = quirks.misread_scratch(program)
    warnings = quirks.quirk_warnings(program)
    notes = list(islice(quirks.missing_nop_notes(program), MAX_NOP_NOTES))
    notes += quirks.double_store_notes(program)
    if collective.name == CUSTOM and not lacks_counts:
        notes.append("the plan does not say what it computes, so its results are not checked")
    elif collective.name in ROOTED and claim.root is None:
        notes.append("the root is taken to be rank 0")

    cases, shortfall = [], ""
    for size in sizes_to_prove(program):
        buffers = Buffers(document, collective, size.units)
        for in_order in (False, True):
            kernel = Kernel(program, size, in_order)
            await_packets(kernel)
            order = HappensBefore(kernel)
            order.resolve()
            if order.is_needed and not order.is_affordable:
                shortfall = TOO_LARGE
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
            lacks_counts=lacks_counts,
            shortfall=shortfall,
        )
    ]


def _decode(text: str) -> Document:
    if text.count('"name"') > raised(MAX_OPS):
        raise LimitError(f"the plan has more than {raised(MAX_OPS)} ops, which is the limit")
    data = text.encode(errors="replace")
    if '"inputChunks"' in text:
        return decode_early(data)
    document: Document = decode_json(data, Document, "not a valid MSCCL++ plan")
    return document
