"""What can go wrong with a graph."""

from plait.errors import ArgumentError


class GraphError(ArgumentError):
    """The graph cannot be built or compiled."""


class InputError(ArgumentError):
    """One run's data is corrupt or beyond its bounds. With `on_error="skip"` it is left out."""
