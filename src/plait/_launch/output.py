"""Merges the output of several processes into one stream, promptly and without mixing lines."""

import codecs
import os
import sys
import time
from typing import TextIO

# An unfinished line (a prompt, a progress bar) is shown once it is this old. It then holds the
# stream, and others wait for its end, but no longer than the second time.
UNFINISHED_SECONDS = 0.2
PATIENCE_SECONDS = 2.0


class OutputMerger:
    """One destination, shared by many sources."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held: dict[int, bytearray] = {}
        self._held_since: dict[int, float] = {}
        self._ended: set[int] = set()
        self._mid_line: int | None = None  # The source whose line the stream has left open.

    @property
    def holding(self) -> bool:
        """Whether there is output that a later `flush` will write."""
        return bool(self._held)

    def feed(self, source: int, data: bytes) -> None:
        """Take more of a source's output. Empty data marks its end."""
        if data:
            self._held.setdefault(source, bytearray()).extend(data)
            self._held_since.setdefault(source, time.monotonic())
        else:
            self._ended.add(source)
        self.flush()

    def flush(self) -> None:
        if self._mid_line in self._held:
            held = self._held[self._mid_line]
            self._write(self._mid_line, held.rfind(b"\n") + 1 or len(held))
        for source, held in list(self._held.items()):
            if (whole_lines := held.rfind(b"\n") + 1) and self._may_write(source):
                self._write(source, whole_lines)
        for source, held in list(self._held.items()):
            due = source in self._ended or self._age(source) > UNFINISHED_SECONDS
            # Of two unfinished lines the second stays hidden: showing it would tear the first.
            free = self._mid_line is None or self._mid_line in self._ended
            if due and free:
                self._write(source, len(held))

    def end_line(self) -> None:
        if self._mid_line is not None:
            self._emit(b"\n")
            self._mid_line = None

    def _age(self, source: int) -> float:
        return time.monotonic() - self._held_since[source]

    def _may_write(self, source: int) -> bool:
        return (
            self._mid_line in (None, source)
            or self._mid_line in self._ended
            or self._age(source) > PATIENCE_SECONDS
        )

    def _write(self, source: int, length: int) -> None:
        if self._mid_line != source:
            self.end_line()
        held = self._held[source]
        data = bytes(held[:length])
        del held[:length]
        self._held_since[source] = time.monotonic()
        if not held:
            del self._held[source], self._held_since[source]
        self._mid_line = None if data.endswith(b"\n") else source
        self._emit(data)

    def _emit(self, data: bytes) -> None:
        if hasattr(self._stream, "buffer"):
            self._stream.flush()
            self._stream.buffer.write(data)
        else:  # A notebook's streams take only text.
            self._stream.write(self._decoder.decode(data))
        self._stream.flush()


def standard_mergers() -> tuple[OutputMerger, OutputMerger]:
    """Mergers for stdout and stderr. They are one if both streams lead to the same file."""
    stdout = OutputMerger(sys.stdout)
    unreplaced = sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__
    if unreplaced and os.path.sameopenfile(1, 2):
        return stdout, stdout
    return stdout, OutputMerger(sys.stderr)
