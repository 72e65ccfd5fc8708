"""What PyTorch asks a group about itself. Before 2.14 it has no backend that could answer."""

from typing import Any

import torch
import torch.distributed as dist

from plait.torch.tracing import never_compiled


@never_compiled
class NamedGroup(dist.ProcessGroup):
    def __init__(self, store: Any, rank: int, size: int, backend: str) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._store, self._name, self._description = store, "", ""
        self._backend_name = backend

    def getBackendName(self) -> str:
        """For C++, where DDP's logger would take a group named "gloo" for a ProcessGroupGloo."""
        return "plait"

    def name(self) -> str:
        return self._backend_name

    _get_backend_name = name

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def get_group_store(self) -> Any:
        return self._store

    def __repr__(self) -> str:
        return f"<plait process group {self._name!r}: rank {self.rank()} of {self.size()}>"
