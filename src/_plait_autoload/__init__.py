"""Registers Plait with torch.distributed. PyTorch calls this at the end of `import torch`.

It stands outside the `plait` package, so that a program that never uses Plait never imports it.
"""

from typing import Any


def register() -> None:
    import torch.distributed as dist

    if dist.is_available() and not hasattr(dist.Backend, "PLAIT"):
        dist.Backend.register_backend("plait", _create, devices=["cpu"])


def _create(store: Any, rank: int, size: int, timeout: Any) -> Any:
    from plait.torch.group import ProcessGroupPlait

    return ProcessGroupPlait(store, rank, size, timeout)
