"""Reads a pattern of `batch_send_recv` calls, written out for all ranks."""

from collections.abc import Iterable, Iterator

from plait._formats.batch.arguments import overlaps, unpaired_own
from plait._formats.batch.lowering import lower
from plait._formats.batch.matching import CREDIT_BYTES, SMALL_BYTES, Matching, Pair, worst_run
from plait._formats.batch.pattern import Item, Pattern, parse
from plait._formats.schedule import Case, Claim, Schedule, Source
from plait.errors import PlanError
from plait.plan.finding import Finding, few_of_each_kind

MAX_CHOICES_SHOWN = 8


def read(source: Source, claim: Claim) -> Iterable[Schedule]:
    if claim.collective not in (None, "custom"):
        raise PlanError(f"a batch pattern is no collective, so it cannot be {claim.collective}")
    pattern = parse(source)
    all_batches = [batch for batches in pattern.batches for batch in batches]
    refused = {item for batch in all_batches for item in unpaired_own(batch)}
    batches = [
        [[item for item in batch if item not in refused] for batch in own]
        for own in pattern.batches
    ]
    run = worst_run(batches, len(pattern.items))
    later_pairs, alone = run.rest()
    pairs = run.pairs + later_pairs

    findings = [
        *few_of_each_kind(_alone(pattern, item, " in its batch") for item in sorted(refused)),
        *few_of_each_kind(_alone(pattern, item, "") for item in alone),
        *few_of_each_kind(_mismatches(pattern, pairs)),
        *few_of_each_kind(race for batch in all_batches for race in overlaps(pattern, batch)),
    ]
    is_faulty = run.has_mismatch or not run.is_complete
    waiting = {send for send, _ in pairs if run.waits_for_receive(send)}
    return [
        Schedule(
            (Case(lower(pattern, pairs, waiting)),),
            len(pattern.items),
            findings=tuple(findings),
            warnings=() if is_faulty else tuple(_reliance_on_size(pattern, batches, run)),
            notes=tuple(_choices(run)) if is_faulty else (),
        )
    ]


def _alone(pattern: Pattern, item: Item, where: str) -> Finding:
    message = f"{item.place} has no matching {'recv' if item.sends else 'send'}{where}"
    return Finding("unmatched", message, (pattern.origin(item),))


def _mismatches(pattern: Pattern, pairs: list[Pair]) -> Iterator[Finding]:
    for send, receive in sorted(pair for pair in pairs if pair[0].envelope != pair[1].envelope):
        message = (
            f"{send.place} has {send.elements} of {send.dtype}, but it meets {receive.place}, "
            f"which expects {receive.elements} of {receive.dtype}"
        )
        yield Finding("unmatched", message, (pattern.origin(send), pattern.origin(receive)))


def _choices(run: Matching) -> Iterator[str]:
    if choices := run.choices:
        taken = [
            f"line {receive.line} takes the message of line {send.line}"
            for send, receive in choices[:MAX_CHOICES_SHOWN]
        ]
        more = ", and so on" if len(choices) > MAX_CHOICES_SHOWN else ""
        yield f"this is the order of arrival in which {', '.join(taken)}{more}"


def _reliance_on_size(
    pattern: Pattern, batches: list[list[list[Item]]], run: Matching
) -> Iterator[str]:
    if not any(run.early):
        return
    strict = worst_run(batches, len(pattern.items), eager=False)
    for item in strict.waiting:
        if item.sends and item.bytes <= SMALL_BYTES:
            yield (
                f"the pattern hangs if {pattern.origin(item)} and sends like it wait for their "
                f"receives, as they do above {SMALL_BYTES} bytes, or once {CREDIT_BYTES} bytes "
                "are on their way to one rank"
            )
            return
