"""The one thread per process that answers for it in agreements, and holds waiting newcomers."""

from plait._runtime.net.reactor_thread import ReactorThread
from plait._runtime.process import Process

NAME = "plait-recovery"


def recovery_thread(process: Process) -> ReactorThread:
    """It lasts until the process has closed its last communicator."""
    with process.lock:
        if NAME not in process.threads:
            process.threads[NAME] = ReactorThread(NAME)
    thread = process.threads[NAME]
    assert isinstance(thread, ReactorThread)
    return thread
