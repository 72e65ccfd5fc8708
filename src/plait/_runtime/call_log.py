"""A line for each call. This file is loaded only if PLAIT_LOG is on."""

import logging

from plait._core import ANY_PEER
from plait._runtime.operands.p2p import Status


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

    def collective(
        self, name: str, counts: list[int], dtype: str, op: str, root: int, choice: str
    ) -> None:
        fields: dict[str, object] = {"op": op or None, "root": None if root < 0 else root}
        if dtype:
            fields = {"count": ",".join(map(str, counts)), "dtype": dtype, **fields}
        self._write(name, fields, choice)

    def transfer(self, sends: bool, message: Status, takes_any_tag: bool) -> None:
        fields = {
            "count": message.count,
            "dtype": message.dtype,
            "peer": "any" if message.source == ANY_PEER else message.source,
            "tag": "any" if takes_any_tag else message.tag,
        }
        self._write("send" if sends else "recv", fields, "message (point to point)")

    def _write(self, operation: str, fields: dict[str, object], choice: str) -> None:
        given = "".join(f" {name}={value}" for name, value in fields.items() if value is not None)
        self._logger.info("%s: %s%s: %s", self._who, operation, given, choice)
