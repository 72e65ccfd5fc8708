"""What the core asks of Python for one communicator."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from typing import Any

from plait import _core
from plait._runtime import signature
from plait._runtime.health.peers import Peers
from plait._runtime.health.watchdog import Watchdog
from plait._runtime.planning.planner import Planner, Query, Selection
from plait._runtime.planning.store import PlanStore
from plait._runtime.progress import ProgressThread
from plait.errors import PlaitError


class EngineHooks:
    """The `hooks` of an open engine."""

    def __init__(
        self,
        engine: _core.Engine,
        planner: Planner,
        store: PlanStore | None,
        watchdog: Watchdog,
        peers: Peers,
        progress: ProgressThread,
    ) -> None:
        self._engine, self._planner, self._peers, self._progress = engine, planner, peers, progress
        self._store = store
        self.watch, self.look, self.error = watchdog, watchdog.look, watchdog.error
        self.connect: Callable[[Iterable[int]], None] = peers.connect

    def select(self, *query: Any) -> Selection:
        selection = self._planner.select(Query(*query), self._store)
        self.connect(selection.staged.peers)
        return selection

    def start_progress(self) -> None:
        self._progress.add(self._engine, self.look)

    def refuse(self, owner: object, operation: str, reason: object) -> None:
        """Use up a call's sequence number, so that the next one pairs with no earlier one."""
        description = signature.encode({"operation": operation, "refused": str(reason)})
        work = self._engine.refuse(owner, signature.digest(description), description)
        work.add_done_callback(lambda _: self._peers.publish())

    def refuse_after(self, owner: object, operation: str, error: BaseException) -> None:
        with suppress(PlaitError):  # it has failed, and pairs with nothing any more
            self.refuse(owner, operation, error if isinstance(error, PlaitError) else repr(error))


class ClosedHooks:
    """The `hooks` of a released engine. Unlike EngineHooks, they form no cycle with it."""

    def __init__(self, error: PlaitError) -> None:
        self._error = error

    def error(self) -> PlaitError:
        return copy(self._error)  # a raised one would keep its frames, and their arrays, alive

    def look(self) -> None:
        pass

    def watch(self, *_: object) -> None:
        raise self.error()

    # Another thread may close the communicator in the middle of a call.
    select = connect = start_progress = refuse = watch

    def refuse_after(self, *_: object) -> None:
        pass
