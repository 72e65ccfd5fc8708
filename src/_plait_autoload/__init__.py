"""Where other libraries find Plait. PyTorch calls `register` at the end of `import torch`.

It stands outside the `plait` package, so that a program that never uses Plait never imports it.
pytest may find it imported already, and would warn but for this word: PYTEST_DONT_REWRITE
"""

import os
import sys
from typing import Any

REPLACEABLE = ("gloo", "mpi4py")


def replaced() -> list[str]:
    """The libraries that PLAIT_REPLACE names."""
    names = os.environ.get("PLAIT_REPLACE", "").lower().replace(",", " ").replace(";", " ").split()
    if unknown := [name for name in names if name not in REPLACEABLE]:
        raise ValueError(f"PLAIT_REPLACE names {unknown[0]!r}; allowed: {', '.join(REPLACEABLE)}")
    return names


def register() -> None:
    import torch.distributed as dist

    if not dist.is_available() or hasattr(dist.Backend, "PLAIT"):
        return
    dist.Backend.register_backend("plait", _create, devices=["cpu"])
    # A group keeps one backend of each type, so as CUSTOM it would be confused with another.
    dist.Backend.backend_type_map["plait"] = dist.ProcessGroup.BackendType.UNDEFINED
    if "gloo" in replaced():
        from _plait_autoload import replacement

        replacement.install()


def _create(store: Any, rank: int, size: int, timeout: Any) -> Any:
    from plait.torch.creation import create

    # PyTorch tells a backend nothing of the group's other backends, so its caller is asked.
    config = sys._getframe(1).f_locals.get("backend_config")
    backends = config.get_device_backend_map() if config else {"cpu": "plait"}
    replacement = sys.modules.get("_plait_autoload.replacement")
    return create(store, rank, size, timeout, backends, bool(replacement and replacement.asked))
