"""What each backend needs from the scheduler, which asks here and never tests a backend's name.

The backends themselves import PyTorch, which the scheduler's process must not load.
"""

from typing import Literal, NamedTuple

BackendName = Literal["cpu", "gpu", "npu", "compile", "aclnn", "dist"]


class BackendTraits(NamedTuple):
    needs_reference: bool = False  # it runs after another node, whose outputs size its own
    needs_device: bool = True  # otherwise any machine can serve its device 0
    needs_restart_after_error: bool = False  # an error may leave its process or device broken
    loads_library: bool = False  # it runs a shared library of the user's
    has_device_time: bool = False
    takes_group_device: bool = False  # its process group picks the kind of device
    atk_name: str | None = None  # what plugins see as `device`, if not the backend's own name


TRAITS: dict[BackendName, BackendTraits] = {
    "cpu": BackendTraits(needs_device=False),
    "gpu": BackendTraits(needs_restart_after_error=True, has_device_time=True),
    "npu": BackendTraits(needs_restart_after_error=True, has_device_time=True),
    # Plugins branch on ATK's names, and their branch for the CPU is the one to compile.
    "compile": BackendTraits(needs_device=False, atk_name="cpu"),
    "aclnn": BackendTraits(
        needs_reference=True, needs_restart_after_error=True, loads_library=True, atk_name="pyaclnn"
    ),
    "dist": BackendTraits(takes_group_device=True),
}
