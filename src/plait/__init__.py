"""Collective communication for CPU processes, with every schedule proved before it runs."""

from plait.algorithms import build_plan
from plait.check import check_plan
from plait.errors import (
    ArgumentError,
    MismatchError,
    PeerLostError,
    PlaitError,
    PlanError,
    StallError,
)
from plait.plan import Builder, Plan, save_plan
from plait.runtime.arrays import asarray
from plait.runtime.communicator import Communicator
from plait.runtime.messages import ANY, Recv, Send
from plait.runtime.spawn import spawn
from plait.runtime.startup import init
from plait.runtime.work import Work
from plait.schedules import load_plan

__version__ = "0.1.0"

__all__ = [
    "ANY",
    "ArgumentError",
    "Builder",
    "Communicator",
    "MismatchError",
    "PeerLostError",
    "PlaitError",
    "Plan",
    "PlanError",
    "Recv",
    "Send",
    "StallError",
    "Work",
    "asarray",
    "build_plan",
    "check_plan",
    "init",
    "load_plan",
    "save_plan",
    "spawn",
]
