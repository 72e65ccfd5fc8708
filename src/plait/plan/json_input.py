"""Decodes a user's JSON into a schema, with errors that name the place."""

import re
from typing import Any

import msgspec

from plait.errors import PlanError


def decode_json(data: bytes | msgspec.Raw, schema: Any, context: str) -> Any:
    """`context` begins the message of the PlanError."""
    try:
        return msgspec.json.decode(data, type=schema)
    except msgspec.ValidationError as error:
        # A value that it quotes may be of any length, and the place comes after that.
        problem = re.sub(r"(.{150}).+(.{150})", r"\1...\2", str(error), count=1, flags=re.S)
    except msgspec.DecodeError as error:
        cause, _, byte = str(error).partition(" (byte ")
        line = bytes(data).count(b"\n", 0, int(byte.rstrip(")")) if byte else None) + 1
        problem = f"{cause} (line {line})"
    except RecursionError:
        problem = "the JSON is nested too deeply"
    raise PlanError(f"{context}: {problem}")
