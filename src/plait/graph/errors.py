"""What can go wrong with a graph."""

from plait.errors import ArgumentError


class GraphError(ArgumentError):
    """The graph cannot be built or compiled."""

    peer: int | None = None  # the other rank whose failed run this tells of


class CapError(GraphError):
    """The arena does not fit `max_bytes`."""


class InputError(ArgumentError):
    """One run's data is corrupt or beyond its bounds. With `on_error="skip"` it is left out."""

    inputs: tuple[str, ...] = ()  # those of this rank that the data came from, such as "jpeg[3]"
    peer: int | None = None  # the other rank whose data it was
