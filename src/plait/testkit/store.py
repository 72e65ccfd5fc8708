"""Where a case's tensors lie between its steps."""

from contextlib import AbstractContextManager
from pathlib import Path
from shutil import rmtree
from typing import IO, Protocol


class Store(Protocol):
    """It is made inside each worker. An item is written once, and only then read."""

    def writing(self, key: str, item: str, travels: bool) -> AbstractContextManager[IO[bytes]]:
        """`travels` is true if another machine will read the item."""

    def reading(self, key: str, item: str) -> AbstractContextManager[IO[bytes]]: ...


class FolderStore:
    """For the steps of one machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def writing(self, key: str, item: str, travels: bool) -> IO[bytes]:
        (self._folder / key).mkdir(exist_ok=True)
        return (self._folder / key / item).open("wb")

    def reading(self, key: str, item: str) -> IO[bytes]:
        return (self._folder / key / item).open("rb")

    def drop(self, key: str) -> None:
        rmtree(self._folder / key, ignore_errors=True)


class OutboxStore(FolderStore):
    """Sets aside what travels. The supervisor sends it, so no plugin holds the broker's address."""

    def __init__(self, folder: Path, outbox: Path) -> None:
        super().__init__(folder)
        self._outbox = FolderStore(outbox)

    def writing(self, key: str, item: str, travels: bool) -> IO[bytes]:
        store = self._outbox if travels else super()
        return store.writing(key, item, travels)
