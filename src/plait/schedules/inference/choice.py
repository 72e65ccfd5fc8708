"""Chooses among the guesses, so that no fault is explained away.

Almost any heap of copies is *some* uneven all_to_all. An uneven guess is therefore believed only
if it fits exactly, and is not just a regular collective whose blocks are lost, short or long.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from plait._formats.names import FOREIGN_COLLECTIVES
from plait._formats.schedule import Claim
from plait.check.provenance import Provenance
from plait.plan.collective import COLLECTIVES, REDUCING, ROOTED
from plait.schedules.inference import candidates
from plait.schedules.inference.guesses import Fit, Guess, fit

UNEVEN = ("all_gather", "reduce_scatter", "gather", "scatter", "all_to_all")
SENDS = "send_recv"
# With "_v", the user vouches for unequal blocks.
CLAIMABLE = (*FOREIGN_COLLECTIVES, *(f"{name}_v" for name in UNEVEN), SENDS)

MAJORITY, LEAST_FIT = 1 / 2, 1 / 3


class BestGuess(NamedTuple):
    """The guess that fits a schedule's result best, and how well it does."""

    fit: Fit
    guess: Guess
    is_doubtful: bool = False  # believed only because unequal blocks were stated

    @property
    def is_exact(self) -> bool:
        return self.fit.overall == 1


def choose(found: Provenance, claim: Claim) -> BestGuess | None:
    claimed = claim.collective
    is_vouched = claimed is not None and claimed not in COLLECTIVES

    def allowed(names: Iterable[str]) -> list[str]:
        if claimed is not None:
            wanted = "all_to_all" if claimed == SENDS else claimed.removesuffix("_v")
            return [name for name in names if name == wanted]
        return [name for name in names if claim.root is None or name in ROOTED]

    guesses = [
        guess
        for name in allowed(candidates.REGULAR)
        for guess in candidates.regular(name, found, claim)
    ]
    if claimed == SENDS or (claimed is None and claim.root is None):
        guesses += candidates.rings(found, claim)
    regular = _ranked(guesses, found, claim)
    best = regular[0] if regular else None
    if best and best.is_exact and not _is_one_send(best.guess, claim):
        return best

    names = allowed(UNEVEN) if claim.block_bytes is None or claimed == SENDS else []
    others = [
        guess
        for name in names
        for guess in candidates.uneven(name, found, claim)
        if claim.block_bytes is None or _has_blocks_of(guess, found, claim)
    ]
    for choice in _ranked(others, found, claim)[:1]:
        if choice.is_exact:
            is_credible = _is_credible(choice.guess, regular, found, claimed in COLLECTIVES)
            if is_credible or is_vouched:
                return choice._replace(is_doubtful=not is_credible)
        elif best is None or (
            best.fit.overall < choice.fit.overall
            and (is_vouched or best.fit.of_outputs <= MAJORITY)
        ):
            best = choice
    return best if best and (claimed or best.fit.of_outputs >= LEAST_FIT) else None


def _ranked(guesses: Iterable[Guess], found: Provenance, claim: Claim) -> list[BestGuess]:
    if found.ranks == 2 and claim.collective is None:
        # One lost output leaves a correct rooted collective. Data that was staged for it tells.
        guesses = (
            guess for guess in guesses if guess.in_place or guess.sizes()[1][found.stranded].all()
        )
    choices = [BestGuess(fit(guess, found), guess) for guess in guesses]
    return sorted(choices, key=lambda choice: -choice.fit.overall)


def _is_one_send(guess: Guess, claim: Claim) -> bool:
    """A broadcast into the output of the only other rank has a plainer name."""
    is_named = claim != Claim()
    return (
        not (is_named or guess.in_place) and guess.name == "broadcast" and guess.block_count() == 1
    )


def _has_blocks_of(guess: Guess, found: Provenance, claim: Claim) -> bool:
    pieces = found.outputs
    lengths = guess.blocks(np.maximum(pieces.source, 0), pieces.rank).length
    return bool((lengths == claim.block_bytes).all())


def _is_credible(guess: Guess, regular: list[BestGuess], found: Provenance, is_named: bool) -> bool:
    """For an uneven guess that fits exactly, so that each piece of the outputs is one block."""
    pieces = found.outputs
    if (pieces.source == pieces.rank).all():
        return False  # Nothing was communicated.
    has_witnesses = guess.name == "all_gather" or 0 < found.widest_reduce < found.ranks
    if has_witnesses and all(map(np.all, guess.sizes())):
        return True  # Every block passes through several tasks, and all agree on its length.
    for rival in (choice.guess for choice in regular):
        if rival.in_place or (rival.name in REDUCING) != (guess.name in REDUCING):
            continue
        blocks = rival.blocks(np.maximum(pieces.source, 0), pieces.rank)
        is_placed = (pieces.start == blocks.output_start) & (pieces.offset == blocks.input_start)
        whole = np.count_nonzero(pieces.length == blocks.length)
        is_majority = whole > MAJORITY * rival.block_count()
        if whole == len(pieces.rank) == rival.block_count():
            continue  # It is the same thing by another name.
        if (is_placed & (blocks.length > 0)).all() and (is_majority or (is_named and whole)):
            return False
    return True
