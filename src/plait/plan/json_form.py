"""The JSON form: a plan's columns as they are, for programs to read and write."""

from dataclasses import asdict, fields
from typing import Annotated, Any

import msgspec
import numpy as np

from plait._util.text import printable
from plait.errors import PlanError
from plait.plan.collective import Collective
from plait.plan.json_input import decode_json
from plait.plan.model import ChannelTable, Column, Plan, SliceTable, Table, TaskTable
from plait.plan.tables import require_readable
from plait.plan.version import FORMAT, VERSION, require_known_version

Numbers = list[Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]]


class VersionHeader(msgspec.Struct):
    """The format and version of a JSON plan.

    Read first, so that a newer file is refused for its version and not for its new keys.
    """

    format: str
    version: int


class CollectiveFields(msgspec.Struct, forbid_unknown_fields=True):
    """The `collective` object of a JSON plan."""

    name: str
    ranks: int
    chunks: int = 1
    root: int | None = None
    lengths: str = "uneven"
    layout: str = "either"
    counts: tuple[int, ...] | None = None


class PlanDocument(VersionHeader, forbid_unknown_fields=True):
    """A JSON plan as it is stored."""

    name: str
    collective: CollectiveFields
    hosts: Numbers
    scratch_sizes: Numbers
    scratch_symbols: Numbers
    stream_ranks: Numbers
    channels: dict[str, msgspec.Raw]
    tasks: dict[str, msgspec.Raw]
    slices: dict[str, msgspec.Raw]
    origins: tuple[str, ...]


def write(plan: Plan) -> str:
    document = {"format": FORMAT, "version": VERSION}
    document |= {field.name: getattr(plan, field.name) for field in fields(plan)}
    del document["terms"], document["known_faults"], document["is_sketch"]
    # They may hold a file's name, which need not be UTF-8.
    document |= {"name": printable(plan.name), "origins": list(map(printable, plan.origins))}
    document["collective"] = asdict(plan.collective)
    encoder = msgspec.json.Encoder(enc_hook=np.ndarray.tolist)
    lines = (f'  "{key}": {encoder.encode(value).decode()}' for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read(text: str) -> Plan:
    data = text.encode(errors="replace")
    mark = decode_json(data, VersionHeader, "not a valid plan")
    if mark.format.strip().lower() != FORMAT:
        raise PlanError(f'not a Plait plan: its "format" is {mark.format[:40]!r}, not {FORMAT!r}')
    require_known_version(mark.version)
    document = decode_json(data, PlanDocument, "not a valid plan")
    fields: dict[str, Any] = {
        key: value.strip().lower() if isinstance(value, str) else value
        for key, value in msgspec.structs.asdict(document.collective).items()
    }
    plan = Plan(
        document.name,
        Collective(**fields),
        np.array(document.hosts, np.int64),
        np.array(document.scratch_sizes, np.int64),
        np.array(document.scratch_symbols, np.int64),
        np.array(document.stream_ranks, np.int64),
        ChannelTable(*_columns("channels", document.channels, ChannelTable)),
        TaskTable(*_columns("tasks", document.tasks, TaskTable)),
        SliceTable(*_columns("slices", document.slices, SliceTable)),
        document.origins,
    )
    return require_readable(plan)


def _columns(name: str, raw: dict[str, msgspec.Raw], table: type[Table]) -> list[Column]:
    """One column at a time: as Python lists, all of them together would take gigabytes."""
    wanted = [field.name for field in fields(table)]
    if raw.keys() != set(wanted):
        odd = min(raw.keys() ^ set(wanted))
        problem = "lacks the" if odd in wanted else "has an unknown"
        raise PlanError(f"{name} {problem} column {odd[:40]!r}; it needs {', '.join(wanted)}")
    return [np.array(decode_json(raw[key], Numbers, f"{name}.{key}"), np.int64) for key in wanted]
