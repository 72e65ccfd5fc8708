"""From a schedule's result and the user's claim to plans that the prover can judge."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from plait._formats.schedule import Claim, Schedule
from plait._util.text import listed
from plait.check import check_plan
from plait.check.provenance import PARTIAL, SPOILED, TOTAL, Pieces, Provenance, provenance
from plait.errors import PlanError
from plait.plan import Buffer, Collective, Plan, Slice
from plait.plan.collective import CUSTOM, MAX_UNITS, ROOTED
from plait.plan.finding import Finding
from plait.plan.limits import LimitError
from plait.plan.tables import require_readable
from plait.schedules.inference.candidates import MAX_PAIRED_RANKS
from plait.schedules.inference.choice import CLAIMABLE, BestGuess, choose
from plait.schedules.inference.guesses import Guess
from plait.schedules.inference.rebinding import rebound

OPTIONS = "--collective, --root and --block-bytes can state it"
PIECES_SHOWN = 4


def infer_collective(schedule: Schedule, claim: Claim) -> Schedule:
    """The schedule with its real collective, or else with a finding that says why it has none.

    The first case decides for all. A schedule that states its collective is returned as it is.
    """
    if not (schedule.is_unstated and schedule.cases):
        return schedule
    if claim.collective in (None, schedule.stated.collective):
        given = {field: value for field, value in claim._asdict().items() if value is not None}
        claim = schedule.stated._replace(**given)
    try:
        return _settled(schedule, claim)
    except LimitError:
        raise
    except PlanError as error:
        return _with(schedule, findings=[Finding("malformed", str(error))])


def _settled(schedule: Schedule, claim: Claim) -> Schedule:
    plan = require_readable(schedule.cases[0].plan)
    if claim.collective == CUSTOM:
        return replace(schedule, is_unstated=False)
    _check_claim(claim, plan.ranks)
    found = provenance(plan)
    if claim.collective == "barrier" or (claim == Claim() and not found.moves_data):
        barrier = Collective("barrier", plan.ranks, lengths="uniform", layout="separate")
        if claim.collective is None:
            doubt = f"no data moves, so the collective is inferred to be a barrier; {OPTIONS}"
            schedule = replace(schedule, warnings=(*schedule.warnings, doubt))
        return _bound(schedule, barrier, in_place=False, spares=True)
    if (choice := choose(found, claim)) is None:
        return _without_fit(schedule, found)
    schedule = replace(schedule, warnings=(*schedule.warnings, *_doubts(choice, found, claim)))
    guess = choice.guess
    spares_outputs = claim.collective is not None or guess.name == "broadcast"
    return _with(
        _bound(schedule, guess.collective(), guess.in_place, spares_outputs),
        findings=_spoiled_root(plan, guess, found),
        notes=[_note(choice, claim)],
    )


def _check_claim(claim: Claim, ranks: int) -> None:
    name, root, block_bytes = claim
    if name is not None and name not in CLAIMABLE:
        raise PlanError(f"the collective is {name!r}; allowed: {', '.join(CLAIMABLE)}")
    if root is not None and name is not None and name.removesuffix("_v") not in ROOTED:
        raise PlanError(f"the root is {root}, but {name} has no root")
    if root is not None and not 0 <= root < ranks:
        raise PlanError(f"the root is {root}; allowed: 0 to {ranks - 1}")
    if block_bytes is not None and not 1 <= block_bytes <= MAX_UNITS // ranks:
        raise PlanError(f"a block has {block_bytes} bytes; allowed: 1 to {MAX_UNITS // ranks}")


def _bound(schedule: Schedule, collective: Collective, in_place: bool, spares: bool) -> Schedule:
    cases = tuple(
        case._replace(plan=rebound(case.plan, collective, in_place, spares))
        for case in schedule.cases
    )
    return replace(schedule, cases=cases, is_unstated=False)


def _with(
    schedule: Schedule, findings: Iterable[Finding] = (), notes: Iterable[str] = ()
) -> Schedule:
    return replace(
        schedule, findings=(*schedule.findings, *findings), notes=(*schedule.notes, *notes)
    )


def _note(choice: BestGuess, claim: Claim) -> str:
    guess = choice.guess
    parts = (
        ("the collective", claim.collective is None),
        ("the root", claim.root is None and guess.root is not None),
        ("the size", claim.block_bytes is None),
    )
    if not (inferred := [part for part, is_inferred in parts if is_inferred]):
        return f"checked as stated: {guess}"
    how = "from the result" if choice.is_exact else "as the nearest fit to the result"
    return f"inferred {listed(inferred)} {how}: {guess}; {OPTIONS}"


def _doubts(choice: BestGuess, found: Provenance, claim: Claim) -> Iterator[str]:
    guess = choice.guess
    if choice.is_doubtful:
        yield (
            "the block sizes are taken from the result, which is also that of equal blocks with "
            "some lost or cut short; compare them with the call's counts"
        )
    if not choice.is_exact and found.ranks > MAX_PAIRED_RANKS:
        yield f"sends and uneven all_to_all are not recognised above {MAX_PAIRED_RANKS} ranks"
    has_one_receiver = found.ranks == 2 and not (guess.in_place or guess.sizes()[1].all())
    if choice.is_exact and has_one_receiver and claim.collective is None:
        yield "only one of the two ranks gets a result; if both should, give --collective"


def _spoiled_root(plan: Plan, guess: Guess, found: Provenance) -> list[Finding]:
    """A plan's broadcast asks nothing of the root, but a file's may write to the root as well."""
    if guess.name != "broadcast":
        return []
    pieces = found.inputs if guess.in_place else found.outputs
    is_wrong = (pieces.source != pieces.rank) | (pieces.offset != pieces.start)
    is_wrong |= pieces.end > guess.sizes()[0].max()
    if guess.in_place:  # The prover watches the root's input, but takes its output for scratch.
        is_wrong &= pieces.source != SPOILED
    wrong = pieces.where((pieces.rank == guess.root) & is_wrong)
    if not len(wrong.rank):
        return []
    held = _contents(plan, wrong, Buffer.INPUT if guess.in_place else Buffer.OUTPUT)
    message = f"the root should end with just the data that it broadcasts, but {held}"
    return [Finding("wrong-result", message, (f"rank {guess.root}, exit",))]


def _without_fit(schedule: Schedule, found: Provenance) -> Schedule:
    plan = schedule.cases[0].plan
    if any(finding.kind in ("race", "deadlock") for finding in check_plan(plan).findings):
        note = f"the collective cannot be inferred until the faults are mended; {OPTIONS}"
        return _with(schedule, notes=[note])
    held = "nothing writes to an output"
    if len(found.outputs.rank):
        held = _contents(plan, found.outputs, Buffer.OUTPUT)
    message = f"the result is not that of any collective: {held}; if one is meant, {OPTIONS}"
    rank = found.outputs.rank[0] if len(found.outputs.rank) else 0
    return _with(schedule, findings=[Finding("wrong-result", message, (f"rank {rank}, exit",))])


def _contents(plan: Plan, pieces: Pieces, buffer: Buffer) -> str:
    values = {
        SPOILED: "undefined data",
        TOTAL: "a reduction of all ranks",
        PARTIAL: "a reduction with missing, doubled or shifted contributions",
    }
    phrases = []
    for rank, start, length, source, offset in zip(
        *(column[:PIECES_SHOWN].tolist() for column in pieces), strict=True
    ):
        value = values.get(source) or plan.terms.range(Slice(source, Buffer.INPUT, offset, length))
        phrases.append(f"{plan.terms.range(Slice(rank, buffer, start, length))} holds {value}")
    return listed(phrases + ["so on"] * (len(pieces.rank) > PIECES_SHOWN))
