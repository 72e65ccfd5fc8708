"""Registers Plait with torch.distributed. PyTorch calls this at the end of `import torch`.

It stands outside the `plait` package, so that a program that never uses Plait never imports it.
"""

import os
import sys
from typing import Any


def register() -> None:
    import torch.distributed as dist

    if not dist.is_available() or hasattr(dist.Backend, "PLAIT"):
        return
    dist.Backend.register_backend("plait", _create, devices=["cpu"])
    # A group keeps one backend of each type, so as CUSTOM it would be confused with another.
    dist.Backend.backend_type_map["plait"] = dist.ProcessGroup.BackendType.UNDEFINED
    if os.environ.get("PLAIT_REPLACE", "").strip():
        from _plait_autoload import replacement

        replacement.install()


def _create(store: Any, rank: int, size: int, timeout: Any) -> Any:
    from plait.torch.creation import create

    # PyTorch tells a backend nothing of the group's other backends, so its caller is asked.
    config = sys._getframe(1).f_locals.get("backend_config")
    backends = config.get_device_backend_map() if config else {"cpu": "plait"}
    replacement = sys.modules.get("_plait_autoload.replacement")
    return create(store, rank, size, timeout, backends, bool(replacement and replacement.asked))
