"""The mark that both forms of a plan begin with."""

from plait.errors import PlanError

FORMAT = "plait-plan"
VERSION = 1


def require_known_version(version: int) -> None:
    if version > VERSION:
        raise PlanError(
            f"the plan has format version {version}, but this Plait reads only up to {VERSION}; "
            "upgrade Plait"
        )
    if version < 1:
        raise PlanError(f"the plan has format version {version}; versions start at 1")
