"""CCU v1 microcode, which the Ascend 950 runs for a collective: its forms, and its plan."""

from plait.ccu.encoding import decode, encode
from plait.ccu.instructions import OPERATIONS, Instruction
from plait.ccu.text import parse, to_text

__all__ = ["OPERATIONS", "Instruction", "decode", "encode", "parse", "to_text"]
