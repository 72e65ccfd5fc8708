"""Pickles whose large buffers, such as those of arrays, travel from where they lie and are not
copied again when they arrive. The format is that of the Communicator's messages.
"""

import pickle
from typing import Any

import numpy as np

from plait._mpi.memory import BOTTOM, buffer
from plait._mpi.pickling import pickle as chosen
from plait._mpi.predefined_types import BYTE
from plait._runtime.operands.objects import load_message, message_pieces, parts_of

# More than a buffer's opcodes and frames take in a plain pickle.
SLACK_BYTES = 64


class Parts(list[Any]):
    """A buffer by its addresses, which keeps the memory alive."""

    def __init__(self, spec: list[Any], pieces: list[buffer]) -> None:
        super().__init__(spec)
        self._pieces = pieces


def in_parts(stream: bytes, buffers: list[pickle.PickleBuffer]) -> list[Any]:
    """The whole, as a buffer."""
    parts = parts_of(stream, buffers)
    slack = bytes(SLACK_BYTES * len(parts))
    pieces = [*map(buffer, message_pieces(parts)), buffer(slack)]
    layout = BYTE.Create_hindexed(list(map(len, pieces)), [piece.address for piece in pieces])
    return Parts([BOTTOM, 1, layout.Commit()], pieces)


def flatten(address: int, nbytes: int) -> None:
    """For a program that receives an object as bytes, and so expects a plain pickle."""
    memory = buffer.fromaddress(address, nbytes)
    plain = chosen.dumps(load_message(np.array(memory)))
    memory[: len(plain)] = plain
