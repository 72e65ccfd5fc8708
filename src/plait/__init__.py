"""Collective communication for CPU processes, with every schedule proved before it runs.

The package has a pytest plugin, but no assertions for it to explain: PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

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
from plait.schedules import load_plan

# The runtime loads on first use: checking a file needs none of it.
_IN_RUNTIME = {
    "ANY": "plait._runtime.operands.p2p",
    "Communicator": "plait._runtime.communicator",
    "Recv": "plait._runtime.operands.p2p",
    "Send": "plait._runtime.operands.p2p",
    "Status": "plait._runtime.operands.p2p",
    "Work": "plait._core",
    "asarray": "plait._runtime.communicator",
    "init": "plait._runtime.startup",
    "spawn": "plait._launch.spawn",
    "wait_all": "plait._runtime.communicator",
    "wait_any": "plait._runtime.communicator",
}

if TYPE_CHECKING:
    from plait._core import Work
    from plait._launch.spawn import spawn
    from plait._runtime.communicator import Communicator, asarray, wait_all, wait_any
    from plait._runtime.operands.p2p import ANY, Recv, Send, Status
    from plait._runtime.startup import init
else:

    def __getattr__(name: str) -> object:
        if name not in _IN_RUNTIME:
            raise AttributeError(f"module 'plait' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_IN_RUNTIME[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_IN_RUNTIME})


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
    "Status",
    "Work",
    "asarray",
    "build_plan",
    "check_plan",
    "init",
    "load_plan",
    "save_plan",
    "spawn",
    "wait_all",
    "wait_any",
]
