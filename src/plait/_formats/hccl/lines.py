"""Parses one task line of variant A, B or V3 into a form common to all three."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from plait.errors import PlanError
from plait.plan import TaskKind

Variant = Literal["A", "B", "V3"]

MAX_LINE = 4096

_HEADS: dict[Variant, re.Pattern[str]] = {
    "A": re.compile(r"\[rankId: *+(\d++), *+queueId: *+(\d++), *+index: *+(\d++)\]\s*+(\w++)\["),
    "B": re.compile(r"rankIdx: *+(\d++), *+threadIdx: *+(\d++), *+()\[(\w++)\]: *+\["),
    "V3": re.compile(r"rankIdx: *+(\d++), *+()taskIdx: *+(\d++), *+\[(\w++)\] *+"),
}
_NUMBER = r"(0[xX][0-9a-fA-F]++|\d++)"
_SLICE = re.compile(
    rf"DataSlice\[(?:BufferType::)?(\w++), *+offset={_NUMBER}, *+size={_NUMBER}\]", re.A
)
_NODE_SLICE = re.compile(rf"rank (\d++),? *+(\w++),? *+\[{_NUMBER}, *+{_NUMBER}\)", re.A)
_NOTIFY = re.compile(r"\{recordRank=(\d++), *+waitRank=(\d++), *+notifyId=(\w++)\}")
_FIELD = re.compile(
    r"(\w[\w ]*+)=(DataSlice\[[^\[\]]*+\]|rank \d[^\[=]*+\[[^\[)]*+\)"
    r"|\{[^{}]*+\}|[^,\[\]]*+)(, *+)?"
)
_NOTIFY_TYPE = re.compile(r"(?:\w++::)?(\w++)")
_LINK = re.compile(r"(?:.*\W)?(SDMA|RDMA)")


class ByteRange(NamedTuple):
    """A range of bytes in one of a rank's named buffers."""

    rank: int
    buffer: str
    start: int
    length: int


class Notify(NamedTuple):
    """The identity of a notify. A post and a wait match if theirs are equal."""

    sender: int | None  # None where it is no part of the key
    receiver: int
    name: str


class Action(NamedTuple):
    """The operation that a task line describes."""

    name: str
    kind: TaskKind
    peer: int  # the task's own rank, if it is local
    source: ByteRange | None = None
    destination: ByteRange | None = None
    notify: Notify | None = None
    is_rdma: bool = False
    data_type: int | None = None
    reduce_op: int | None = None

    @property
    def ranges(self) -> tuple[ByteRange, ...]:
        return (self.source, self.destination) if self.source and self.destination else ()


class TaskLine(NamedTuple):
    """A parsed task, with its place in the log and in its queue."""

    line: int
    rank: int
    queue: int
    printed_index: int | None  # B has none
    action: Action


def parse_step(variant: Variant, text: str, line: int) -> TaskLine:
    """`text` runs from the start of the task to the end of its line."""
    if len(text) > MAX_LINE:
        raise PlanError(f"the task line is longer than the limit of {MAX_LINE} characters")
    if not (head := _HEADS[variant].match(text)):
        raise _torn("its beginning is incomplete")
    rank, queue, index, name = head.groups()
    body = text[head.end() :].rstrip()
    if "rankId:" in body or "rankIdx:" in body:
        raise _torn("another task begins inside it")
    if variant == "V3":
        fields = _fields(body)[0]
        stream, action = _node(name, number(rank), fields)
    else:
        stream, action = number(queue), _task(name, number(rank), body)
    return TaskLine(line, number(rank), stream, number(index) if index else None, action)


def number(text: str) -> int:
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,32}|[0-9]{1,40}", text):
        raise PlanError(f"{text[:48]!r} is not a whole number of at most 40 digits")
    return int(text, 16 if text[:2] in ("0x", "0X") else 10)


class _Fields(dict[str, str]):
    def __missing__(self, key: str) -> str:
        raise _torn(f"it has no {key}")

    def parts(self, key: str, pattern: re.Pattern[str]) -> tuple[str, ...]:
        if not (match := pattern.fullmatch(self[key])):
            raise _torn(f"its {key} reads {self[key][:80]!r}")
        return match.groups()


def _fields(body: str) -> tuple[_Fields, str]:
    """The leading "key=value, key=value", and the text behind it."""
    fields, position = _Fields(), 0
    while match := _FIELD.match(body, position):
        # V3 repeats the rank of some nodes; anything else is the tail of another line.
        if fields.setdefault(match[1], match[2].strip()) != match[2].strip():
            raise _torn(f"it has {match[1]} twice")
        position = match.end()
        if not match[3]:
            break
    return fields, body[position:]


@lru_cache(maxsize=1 << 12)
def _task(name: str, rank: int, body: str) -> Action:
    """Variants A and B."""
    if name not in _TASKS:
        raise _unknown(name)
    fields, rest = _fields(body)
    if not rest.startswith("]"):
        raise _torn("it ends before its closing bracket")
    kind, lower = _TASKS[name]
    return _with_reduction(lower(Action(name, kind, rank), fields), fields)


def _local_move(action: Action, fields: _Fields) -> Action:
    source, destination = (_slice(fields, key, action.peer) for key in ("srcSlice", "dstSlice"))
    return action._replace(source=source, destination=destination)


def _remote_move(action: Action, fields: _Fields) -> Action:
    peer = number(fields["remoteRank"])
    local, remote = _slice(fields, "localSlice", action.peer), _slice(fields, "remoteSlice", peer)
    source, destination = (remote, local) if action.name.startswith("Read") else (local, remote)
    is_rdma = fields.parts("link", _LINK) == ("RDMA",)
    return action._replace(peer=peer, source=source, destination=destination, is_rdma=is_rdma)


def _local_signal(action: Action, fields: _Fields) -> Action:
    name = f"topic {number(fields['topicId'])}"
    return action._replace(notify=Notify(action.peer, action.peer, name))


def _remote_signal(action: Action, fields: _Fields) -> Action:
    peer, (link,) = number(fields["remoteRank"]), fields.parts("link", _LINK)
    name = f"{link} {fields.parts('notifyType', _NOTIFY_TYPE)[0]} notify"
    if "notifyId" in fields:
        name += f" {number(fields['notifyId'])}"
    ends = (action.peer, peer) if action.kind == TaskKind.SIGNAL else (peer, action.peer)
    return action._replace(peer=peer, notify=Notify(*ends, name), is_rdma=link == "RDMA")


_TASKS: dict[str, tuple[TaskKind, Callable[[Action, _Fields], Action]]] = {
    "LocalCopy": (TaskKind.COPY, _local_move),
    "LocalReduce": (TaskKind.REDUCE, _local_move),
    "Read": (TaskKind.COPY, _remote_move),
    "ReadReduce": (TaskKind.REDUCE, _remote_move),
    "Write": (TaskKind.COPY, _remote_move),
    "WriteReduce": (TaskKind.REDUCE, _remote_move),
    "LocalPostTo": (TaskKind.SIGNAL, _local_signal),
    "LocalWaitFrom": (TaskKind.WAIT, _local_signal),
    "Post": (TaskKind.SIGNAL, _remote_signal),
    "Wait": (TaskKind.WAIT, _remote_signal),
}
_NODES = {
    "TaskTransMem": TaskKind.COPY,
    "TaskReduce": TaskKind.REDUCE,
    "TaskRecordAICPU": TaskKind.SIGNAL,
    "TaskWaitAICPU": TaskKind.WAIT,
}


def _node(name: str, rank: int, fields: _Fields) -> tuple[int, Action]:
    """Variant V3. Also gives the stream."""
    if name not in _NODES:
        raise _unknown(name)
    if number(fields["rank"]) != rank:
        raise _torn(f"it begins as a task of rank {rank}, and goes on with rank={fields['rank']}")
    if (kind := _NODES[name]) in (TaskKind.SIGNAL, TaskKind.WAIT):
        sender, receiver, identity = map(number, fields.parts("notify", _NOTIFY))
        peer = receiver if kind == TaskKind.SIGNAL else sender
        action = Action(name, kind, peer, notify=Notify(None, receiver, f"notify {identity}"))
    else:
        source, destination = _node_slice(fields, "src"), _node_slice(fields, "dst")
        peer = destination.rank if source.rank == rank else source.rank
        action = _with_reduction(Action(name, kind, peer, source, destination), fields)
    return number(fields["stream"]), action


def _with_reduction(action: Action, fields: _Fields) -> Action:
    if action.kind != TaskKind.REDUCE:
        return action
    return action._replace(
        data_type=number(fields["dataType"]), reduce_op=number(fields["reduceOp"])
    )


def _slice(fields: _Fields, key: str, rank: int) -> ByteRange:
    buffer, start, length = fields.parts(key, _SLICE)
    return ByteRange(rank, buffer, number(start), number(length))


def _node_slice(fields: _Fields, key: str) -> ByteRange:
    rank, buffer, start, end = fields.parts(key, _NODE_SLICE)
    if number(end) < number(start):
        raise PlanError(f"the task's {key} [{start},{end}) ends before it starts")
    return ByteRange(number(rank), buffer, number(start), number(end) - number(start))


def _torn(symptom: str) -> PlanError:
    return PlanError(f"the task line is torn or garbled: {symptom}")


def _unknown(name: str) -> PlanError:
    if re.search("ccu|aiv", name, re.I):
        return PlanError(f"{name[:48]} launches a program whose tasks are not in the dump")
    return PlanError(f"{name[:48]!r} is not a known task")
