"""For files that say a part of what they compute, such as the collective but not its root."""

from dataclasses import dataclass

from plait.formats.schedule import Claim, Schedule


@dataclass(frozen=True)
class PartlyStated(Schedule):
    """An unstated schedule, whose inference is held to `stated` where the user claims nothing."""

    stated: Claim = Claim()  # noqa: RUF009 (immutable)
