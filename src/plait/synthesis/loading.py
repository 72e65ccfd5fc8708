"""Gets a topology from its name or its file."""

import json
import os
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from plait.errors import ArgumentError
from plait.synthesis.named import FAMILIES, named_topology
from plait.synthesis.topology import Topology

FORMAT, VERSION = "plait-topology", 1
MAX_FILE_BYTES = 16 << 20

TopologyLike = Topology | str | os.PathLike[str]


class _Link(msgspec.Struct):
    between: tuple[int | str, int | str]
    bandwidth: Decimal


class _File(msgspec.Struct):
    version: int
    ranks: int
    links: list[_Link]
    switches: list[str] = []


def load_topology(source: TopologyLike) -> Topology:
    """From a file, or else from a name such as "dgx1" or "torus:4x4"."""
    if isinstance(source, Topology):
        return source
    path = Path(source)
    try:
        is_file = os.path.isfile(source)  # noqa: PTH113 (it never raises)
        if isinstance(source, str) and not is_file and (topology := named_topology(source)):
            return topology
        with path.open("rb") as file:
            return _parse(file.read(MAX_FILE_BYTES + 1), path.stem)
    except OSError as error:
        problem = f"{error.strerror}; allowed: a file, or one of {', '.join(FAMILIES)}"
    except (ArgumentError, msgspec.ValidationError) as error:
        problem = str(error)[:400]
    except (ValueError, ArithmeticError, RecursionError) as error:
        problem = f"not valid JSON: {error}"
    raise ArgumentError(f"topology {os.fspath(source)}: {problem}")


def _parse(data: bytes, name: str) -> Topology:
    if len(data) > MAX_FILE_BYTES:
        raise ArgumentError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    document = json.loads(data, parse_float=_number, object_pairs_hook=_fields)
    if not isinstance(document, dict) or str(document.get("format")).strip().lower() != FORMAT:
        raise ArgumentError(f'it is not an object with "format": "{FORMAT}"')
    if isinstance(version := document.get("version"), int) and version != VERSION:
        raise ArgumentError(f"it has format version {version}; this Plait reads version {VERSION}")
    file = msgspec.convert(document, _File, strict=False)
    switches = [switch.strip() for switch in file.switches]
    by_lower_case: dict[str, list[str]] = {}
    for switch in switches:
        by_lower_case.setdefault(switch.lower(), []).append(switch)

    def node(end: int | str) -> int | str:
        text = str(end).strip()
        if isinstance(end, int) or (text not in switches and text.isdecimal()):
            return int(text)
        alike = by_lower_case.get(text.lower(), ())
        return alike[0] if len(alike) == 1 else text

    links = [(node(link.between[0]), node(link.between[1]), link.bandwidth) for link in file.links]
    return Topology(file.ranks, links, switches, name)


def _number(text: str) -> int | Decimal:
    """Exact, so that 0.1 is a tenth."""
    value = Decimal(text)
    return int(value) if value.adjusted() < 30 and value == value.to_integral() else value


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if (key := key.strip().lower()) in fields:
            raise ArgumentError(f"one object has the key {key!r} twice; allowed: once")
        fields[key] = value
    return fields
