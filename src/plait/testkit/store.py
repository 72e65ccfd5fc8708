"""Where a case's tensors lie between its steps."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import IO, Any, Protocol

MAX_INLINE_BYTES = 1 << 15


class Store(Protocol):
    """A worker's access to the tensors of cases. An item is written once, and only then read."""

    def writing(self, key: str, item: str, travels: bool) -> AbstractContextManager[IO[bytes]]:
        """`travels` is true if another machine will read the item."""

    def reading(self, key: str, item: str) -> AbstractContextManager[IO[bytes]]: ...


class FolderStore:
    """A store of files, for the steps of one machine."""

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
    """A store that keeps apart the items for other machines.

    The supervisor sends them, so no plugin holds the broker's address.
    """

    def __init__(self, folder: Path, outbox: Path) -> None:
        super().__init__(folder)
        self._outbox = FolderStore(outbox)

    def writing(self, key: str, item: str, travels: bool) -> IO[bytes]:
        return (self._outbox.writing if travels else super().writing)(key, item, travels)


class InlineStore:
    """A store whose small items go inside the step results.

    Files would be most of what a small case costs.
    """

    def __init__(self, folder: Path) -> None:
        self._files = FolderStore(folder)
        self.received: dict[str, bytes] = {}  # by the step under way
        self.made: dict[str, bytes] = {}

    @contextmanager
    def writing(self, key: str, item: str, travels: bool) -> Iterator[IO[bytes]]:
        with closing(_Spool(partial(self._files.writing, key, item, travels))) as spool:
            yield spool
            if spool.file is None:
                self.made[item] = spool.getvalue()

    def reading(self, key: str, item: str) -> IO[bytes]:
        if item in self.received:
            return io.BytesIO(self.received[item])
        return self._files.reading(key, item)


class _Spool(io.BytesIO):
    """A buffer that goes on in a file once it has outgrown an inline item."""

    def __init__(self, open_file: Callable[[], IO[bytes]]) -> None:
        self._open_file = open_file
        self.file: IO[bytes] | None = None

    def write(self, data: Any) -> int:
        if self.file is None and self.tell() + len(data) > MAX_INLINE_BYTES:
            self.file = self._open_file()
            self.file.write(self.getvalue())
        return super().write(data) if self.file is None else self.file.write(data)

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
        super().close()
