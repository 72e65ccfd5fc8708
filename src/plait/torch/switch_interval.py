"""Shortens Python's switch interval for the rest of a backward pass.

PyTorch takes the GIL five times for each of DDP's buckets when the group is written in Python.
Beside a busy thread, each time costs a whole switch interval, which is 5 ms by default.
"""

import sys
import threading
import weakref

import torch

SHORT_SECONDS = 1e-5

_lock = threading.RLock()
_passes: set[int] = set()
_usual = _short = 0.0


def shorten_during_backward() -> None:
    global _usual, _short
    task = torch._C._current_graph_task_id()
    if task < 0 or task in _passes:
        return
    with _lock:
        if not _passes:
            _usual = sys.getswitchinterval()
            sys.setswitchinterval(min(_usual, SHORT_SECONDS))
            _short = sys.getswitchinterval()
        _passes.add(task)

    def held_by_the_pass() -> None:
        """It is dropped when the pass has ended, also if that raises and so never calls it."""

    weakref.finalize(held_by_the_pass, _restore, task)
    torch.autograd.Variable._execution_engine.queue_callback(held_by_the_pass)


def _restore(task: int) -> None:
    with _lock:
        _passes.discard(task)
        if not _passes and sys.getswitchinterval() == _short:
            sys.setswitchinterval(_usual + 1e-9)  # Python rounds down to whole microseconds
