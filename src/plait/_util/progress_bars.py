"""The progress bar of every long job. Rich, which is slow to load, comes only with the bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple


class Reading(NamedTuple):
    label: str
    done: int = 0
    total: int | None = None  # None while it is not known


@contextmanager
def progress_bar(
    read: Callable[[], Reading], *, in_percent: bool = False, after_seconds: float = 0
) -> Iterator[None]:
    """On standard error. Another thread calls `read`, so the work spends no time on drawing.

    A terminal shows the bar while the work lasts; a log gets its last state.
    """
    from threading import Timer

    with ExitStack() as shown:
        if not after_seconds:
            shown.enter_context(_bar(read, in_percent))
            yield
            return
        timer = Timer(after_seconds, lambda: shown.enter_context(_bar(read, in_percent)))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _bar(read: Callable[[], Reading], in_percent: bool) -> AbstractContextManager[object]:
    from rich import progress
    from rich.console import Console

    class Polling(progress.Progress):
        def get_renderables(self) -> Any:
            label, done, total = read()
            for task in self.task_ids:
                self.update(task, description=label, completed=done, total=total)
            return super().get_renderables()

    bar = Polling(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn() if in_percent else progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=sys.stderr.isatty(),
        redirect_stdout=False,
        refresh_per_second=4,
    )
    label, done, total = read()
    bar.add_task(label, completed=done, total=total)
    return bar
