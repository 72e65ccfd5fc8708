"""What `--algorithm` names."""

from pathlib import Path

import plait
from plait.algorithms.catalog import ALGORITHMS, canonical_name
from plait.check.prover import prove
from plait.errors import ArgumentError


def resolve_algorithm(
    text: str | None, operation: str, ranks: int, roots: str
) -> tuple[str | None, str | None]:
    """An algorithm's name or a plan's file, checked here so that no rank starts in vain."""
    if text is None:
        return None, None
    if operation not in ALGORITHMS:
        raise ArgumentError(f"--algorithm does not apply to {operation}")
    if canonical_name(text, operation) in ALGORITHMS[operation]:
        return canonical_name(text, operation), None
    if not Path(text).is_file():
        raise ArgumentError(
            f"--algorithm is {text!r}; allowed for {operation}: "
            f"{', '.join(ALGORITHMS[operation])}, or a plan file that exists"
        )
    plan = plait.load_plan(text)
    collective = plan.collective
    if (collective.name, collective.ranks) != (operation, ranks):
        raise ArgumentError(
            f"--algorithm is a plan for {collective.name} on {collective.ranks} ranks; "
            f"allowed: one for {operation} on {ranks}"
        )
    if collective.root is not None and roots != str(collective.root):
        raise ArgumentError(f"--root is {roots}; allowed with this plan: {collective.root}")
    prove(plan)
    return None, text
