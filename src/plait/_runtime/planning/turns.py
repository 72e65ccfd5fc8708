"""Which rank of a host does a piece of planning that several need.

It is the first to ask, so nobody waits for a rank that has yet to make its call. That rank holds a
lock, which the kernel frees if it dies and which a forked child does not inherit. It also shows a
*pulse*: the CPU time of the thread that works. If the pulse stands still, that rank is stopped or
busy with something else, and the others compete for the next lock. All this only saves work. If two
ranks take the turn at once, both get the right result.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

PULSE_SECONDS = 0.1
PATIENCE_SECONDS = 1.0  # for a pulse that stands still
LONGEST_TURN_SECONDS = 60.0  # a signal handler may keep the working thread busy for ever
SHORTEST_PAUSE, LONGEST_PAUSE = 0.001, 0.1

PULSES, PULSE_BYTES = 4096, 16
PULSES_BYTES = PULSES * PULSE_BYTES
LOCKS_PER_KEY = 1 << 12


class Turn:
    """One rank's bid for the work that has this key, in the file of a plan store."""

    def __init__(self, fd: int, key: bytes) -> None:
        self._fd, number = fd, int.from_bytes(key[:6], "little")
        self._first_lock = self._lock = number * LOCKS_PER_KEY
        self._pulse_offset, self._pulse = number % PULSES * PULSE_BYTES, b""
        self._waited = self._silent = 0.0
        # If the work leaves nothing for the others, they need not fail one after another.
        self.is_in_vain, self._mark_of_failure = False, key[:PULSE_BYTES]

    def take(self) -> bool:
        """Whether this rank is to do the work, unless it is done."""
        pulse = os.pread(self._fd, PULSE_BYTES, self._pulse_offset)
        if pulse == self._mark_of_failure:
            return True
        if pulse != self._pulse:
            self._pulse, self._silent = pulse, 0.0
        # The longer the work, the longer its steps that keep Python's lock from the pulse.
        patience = PATIENCE_SECONDS + (self._waited - self._silent) / 2
        if self._silent > patience or self._waited > LONGEST_TURN_SECONDS:
            self._lock += 1
            self._waited = self._silent = 0.0
        try:
            fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self._lock)
        except OSError as error:
            # Where locks do not work, each rank has to do without the others.
            return not isinstance(error, BlockingIOError | PermissionError)
        return True

    def pause(self) -> None:
        pause = min(max(SHORTEST_PAUSE, self._waited / 4), LONGEST_PAUSE)
        time.sleep(pause)
        # Pauses are added up, so that time spent suspended does not count.
        self._waited += pause
        self._silent += pause

    @contextmanager
    def pulsing(self) -> Iterator[None]:
        """Show the others that the calling thread is at work."""
        clock, done = time.pthread_getcpuclockid(threading.get_ident()), threading.Event()

        def beat() -> None:
            while not done.wait(PULSE_SECONDS):
                with suppress(OSError):
                    self._show(time.clock_gettime_ns(clock).to_bytes(PULSE_BYTES, "little"))

        thread = threading.Thread(target=beat, name="plait-pulse", daemon=True)
        try:
            with suppress(RuntimeError):  # out of threads: another rank may take over
                thread.start()
            yield
        finally:
            done.set()
            if thread.is_alive():
                thread.join()

    def end(self) -> None:
        with suppress(OSError):
            fcntl.lockf(self._fd, fcntl.LOCK_UN, LOCKS_PER_KEY, self._first_lock)
            if self.is_in_vain:
                self._show(self._mark_of_failure)

    def _show(self, pulse: bytes) -> None:
        os.pwrite(self._fd, pulse, self._pulse_offset)
