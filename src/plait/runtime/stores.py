"""Any key-value store, as a place to leave one note for the other ranks."""

from typing import Any

from plait.errors import ArgumentError

KEY = "plait/leader"


class Noticeboard:
    """Takes `set` and `get` (PyTorch's stores, Redis) or item access (a shared dict).

    A store may still hold the note of an earlier communicator. That is harmless: its leader stopped
    listening before anyone could start the next, so readers try again until the note is replaced.
    """

    def __init__(self, store: Any) -> None:
        if not hasattr(store, "get") or not (
            hasattr(store, "set") or hasattr(store, "__setitem__")
        ):
            raise ArgumentError(
                f"store is of type {type(store).__name__}; "
                "allowed: an object with set(key, value) and get(key), or a mapping"
            )
        self._store = store

    def post(self, note: str) -> None:
        write = self._store.set if hasattr(self._store, "set") else self._store.__setitem__
        write(KEY, note.encode())

    def read(self) -> str | None:
        # PyTorch's `get` blocks, and heeds neither our deadline nor Ctrl-C.
        if hasattr(self._store, "check") and not self._store.check([KEY]):
            return None
        try:
            note = self._store.get(KEY)
        except (KeyError, FileNotFoundError):
            return None
        return note if note is None or isinstance(note, str) else bytes(note).decode()
