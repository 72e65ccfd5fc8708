"""A progress bar for work that is usually over before anybody could read one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

SECONDS_BEFORE_PROGRESS = 1.0


@contextmanager
def progress_bar(source: str) -> Iterator[Callable[[int, int], None]]:
    """Appears only once the work has taken a while. Until the proof starts it has no total."""
    from threading import Event, Thread

    finished = Event()
    state: dict[str, Any] = {}

    def show() -> None:
        if finished.wait(SECONDS_BEFORE_PROGRESS):
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=sys.stderr.isatty(),
            redirect_stdout=False,
        ) as bar:
            row = bar.add_task(f"Preparing {source}", total=None)
            while not finished.wait(0.1):
                bar.update(row, **state)
            bar.update(row, **state)

    thread = Thread(target=show)
    thread.start()
    try:
        yield lambda done, total: state.update(
            description=f"Proving {source}", completed=done, total=total
        )
        state.update(completed=state.get("total"))
    finally:
        finished.set()
        thread.join()
