"""The error for a case that cannot be run as it is written."""

from plait.errors import PlaitError


class CaseError(PlaitError):
    """A fault of the case or its executor, not of the operator, and so never an expected error."""
