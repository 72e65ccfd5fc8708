"""The tables in which plugins enter their classes, under the names that case files use."""

import inspect
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from plait.errors import PlaitError

Entered = TypeVar("Entered")


class _Entry(NamedTuple):
    value: Any
    file: str | None  # of the plugin that registered it; None for what Plait brings


class Registry:
    """Classes by name. A plugin may replace a built-in, but not what another file registered."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._entries: dict[str, _Entry] = {}

    def register(self, name: str) -> Callable[[Entered], Entered]:
        if not isinstance(name, str):
            raise PlaitError(f'register needs the name of the {self.kind}: @register("name")')
        file = _calling_plugin()

        def enter(value: Entered) -> Entered:
            taken = self._entries.get(name)
            if taken and taken.file and file and taken.file != file:
                raise PlaitError(
                    f"the {self.kind} {name!r} is registered by both {taken.file} and {file}"
                )
            # Built-ins are imported when first needed, which may be after their replacement.
            if file or not (taken and taken.file):
                self._entries[name] = _Entry(value, file)
            return value

        return enter

    def get(self, name: str) -> Any:
        """What is registered as `name`, or None."""
        entry = self._entries.get(name)
        return entry.value if entry else None

    def names(self) -> list[str]:
        return sorted(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries:
            known = ", ".join(self.names()) or "none"
            raise PlaitError(
                f"no {self.kind} is registered as {name!r} (known: {known}); "
                "name the plugin that defines it with --plugin"
            )
        return self._entries[name].value


def _calling_plugin() -> str | None:
    """The file that called `Registry.register`, unless it is one of Plait's."""
    frame = inspect.currentframe()
    assert frame and frame.f_back and frame.f_back.f_back
    caller = frame.f_back.f_back
    if caller.f_globals.get("__name__", "").startswith("plait."):
        return None
    return os.path.realpath(caller.f_code.co_filename)


EXECUTORS = Registry("executor")
ACCURACY_REGISTRY = Registry("accuracy standard")
GENERATOR_REGISTRY = Registry("generator")
DATATYPE_REGISTRY = Registry("data type")

register = EXECUTORS.register
