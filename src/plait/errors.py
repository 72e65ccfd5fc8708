"""Every error that Plait raises on purpose."""


class PlaitError(Exception):
    """Base class of Plait's errors."""


class ArgumentError(PlaitError, ValueError):
    """An argument or setting is not allowed. Nothing moved, and the communicator stays usable."""


class MismatchError(PlaitError):
    """Ranks made calls that do not fit together."""


class PeerLostError(PlaitError):
    """A rank that this one needs has exited, died or left the communicator."""


class StallError(PlaitError, TimeoutError):
    """A rank did not do its part before the timeout."""


class PlanError(PlaitError):
    """A plan cannot be read, failed its proof, or cannot be run."""


def named(kind: str, message: str) -> PlaitError:
    """An error that another rank has passed on, by the name of its class."""
    kinds = (ArgumentError, MismatchError, PeerLostError, StallError, PlanError)
    return next((each for each in kinds if each.__name__ == kind), PlaitError)(message)
