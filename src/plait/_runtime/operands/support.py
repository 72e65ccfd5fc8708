"""What the core calls in Python, for rare cases and for errors; see csrc/python/support.hpp."""

import sys
import threading
from contextlib import suppress
from copy import copy
from pickle import dumps, loads

from plait._runtime.dtypes import as_dtype, describe_dtype, dtype_from_dlpack, refuse_op
from plait._runtime.operands.arrays import overlap, overlaps_itself, refuse_array, view
from plait._runtime.operands.objects import (
    broadcast_large,
    dump_after_error,
    gather_large,
    load_message,
    message_pieces,
    parts_of,
)
from plait._runtime.operands.p2p import ANY, Status, refuse_own_message
from plait._runtime.operands.scalars import delivery, integer_from_bytes, integer_to_bytes
from plait._util.arguments import integer, row_counts
from plait.errors import ArgumentError, PlaitError, PlanError

__all__ = [
    "ANY",
    "ArgumentError",
    "PlaitError",
    "PlanError",
    "Status",
    "as_dtype",
    "broadcast_large",
    "copy",
    "delivery",
    "describe_dtype",
    "dtype_from_dlpack",
    "dump_after_error",
    "dumps",
    "gather_large",
    "integer",
    "integer_from_bytes",
    "integer_to_bytes",
    "load_message",
    "loads",
    "message_pieces",
    "overlap",
    "overlaps_itself",
    "parts_of",
    "refuse_array",
    "refuse_op",
    "refuse_own_message",
    "report_callback_error",
    "row_counts",
    "view",
]


def report_callback_error(error: BaseException) -> None:
    """There is no caller to raise it to, and the thread has other work to do."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if isinstance(error, KeyboardInterrupt) and is_main_thread:
        raise error
    with suppress(BaseException):
        sys.excepthook(type(error), error, error.__traceback__)
