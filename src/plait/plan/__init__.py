"""Plans: what a collective does on every rank, as data."""

from plait.plan.builder import Builder, Message, Stream
from plait.plan.collective import COLLECTIVES, Buffer, Collective
from plait.plan.draft import Draft
from plait.plan.files import from_json, from_text, save_plan, to_json, to_text
from plait.plan.model import Channel, Plan, Slice, Task, TaskKind

__all__ = [
    "COLLECTIVES",
    "Buffer",
    "Builder",
    "Channel",
    "Collective",
    "Draft",
    "Message",
    "Plan",
    "Slice",
    "Stream",
    "Task",
    "TaskKind",
    "from_json",
    "from_text",
    "save_plan",
    "to_json",
    "to_text",
]
