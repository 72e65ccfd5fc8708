"""A line for each call. This file is loaded only if PLAIT_LOG is on."""

import logging
from typing import TYPE_CHECKING

from plait._core import ANY_PEER
from plait._runtime import dtypes

if TYPE_CHECKING:
    from plait._runtime.operands.p2p import Transfer
    from plait._runtime.planning.planner import CallSpec


class CallLog:
    """The writer of one rank's lines to the `plait` logger."""

    def __init__(self, rank: int, ranks: int) -> None:
        self._who = f"rank {rank} of {ranks}"
        self._logger = logging.getLogger("plait")
        self._logger.setLevel(logging.INFO)
        if not self._logger.hasHandlers():
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("plait: %(message)s"))
            self._logger.addHandler(handler)
            # Or a later logging.basicConfig() would double every line.
            self._logger.propagate = False

    def collective(self, spec: "CallSpec", choice: str) -> None:
        each = spec.counts.each
        fields: dict[str, object] = {"op": spec.op, "root": spec.root}
        if spec.dtype is not None:
            count = each if isinstance(each, int) else ",".join(map(str, each))
            fields = {"count": count, "dtype": dtypes.label(spec.dtype), **fields}
        self._write(spec.collective, fields, choice)

    def transfer(self, transfer: "Transfer") -> None:
        fields = {
            "count": transfer.array.size,
            "dtype": dtypes.label(transfer.array.dtype),
            "peer": "any" if transfer.peer == ANY_PEER else transfer.peer,
            "tag": transfer.tag,
        }
        self._write("send" if transfer.sends else "recv", fields, "message (point to point)")

    def _write(self, operation: str, fields: dict[str, object], choice: str) -> None:
        given = "".join(f" {name}={value}" for name, value in fields.items() if value is not None)
        self._logger.info("%s: %s%s: %s", self._who, operation, given, choice)
