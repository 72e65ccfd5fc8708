"""`plait run --keep-going`: when such a job is over, and whether it has succeeded."""

import signal
from collections import defaultdict
from collections.abc import Sequence

from plait._launch.launcher import Exit, LocalJob, ProcessSpec
from plait._launch.root_cause import LINE_BYTES, RootCause
from plait._runtime import notices


class KeepGoing:
    """The judge of a job whose ranks may die. It follows their notices on stderr."""

    job: LocalJob

    def __init__(self, ranks: int, root_cause: RootCause) -> None:
        self._running, self._root_cause = ranks, root_cause
        self._unjoined: set[int] = set()  # by the rank whose place they have taken
        self._unfinished: dict[int, bytes] = defaultdict(bytes)
        self._failures: list[Exit] = []
        self._exceptions: list[Exit] = []
        self._dropped = 0  # by shrinking
        self._has_succeeded = False

    @staticmethod
    def prepare(processes: Sequence[ProcessSpec]) -> list[ProcessSpec]:
        variables = {notices.KEEP_GOING_VARIABLE: "1"}
        return [each._replace(environment=each.environment | variables) for each in processes]

    def listen(self, rank: int, stream: int, data: bytes) -> None:
        self._root_cause.listen(rank, stream, data)
        if stream != 2:
            return
        *lines, rest = (self._unfinished[rank] + data).split(b"\n")
        self._unfinished[rank] = rest[-LINE_BYTES:]
        for line in lines:
            if notices.JOINED.search(line):
                self._unjoined.discard(rank)
            elif shrunk := notices.SHRUNK.search(line):
                self._dropped += int(shrunk[2]) - int(shrunk[1])

    def failed(self, end: Exit) -> bool:
        """Notes an exit, and tells whether it ends the job."""
        self.job.pass_on_output()
        self._running -= not end.is_replaced
        was_in_job = end.rank not in self._unjoined
        (self._unjoined.add if end.is_replaced else self._unjoined.discard)(end.rank)
        if self._root_cause.abort_status is not None:
            return True
        if was_in_job and not end.stopped:
            self._note(end)
        if self._running and self._running == len(self._unjoined):
            self.job.send_signal(signal.SIGTERM)  # Nobody is left to admit them.
        return False

    def _note(self, end: Exit) -> None:
        if not end.code:
            self._has_succeeded = True
            return
        self._failures.append(end)
        if self._root_cause.has_raised(end):
            self._exceptions.append(end)
        sequel = "; a new process takes its place" if end.is_replaced else ""
        self.job.say(f"plait: the process started as rank {end.rank} {end.describe()}{sequel}")

    def unforgiven(self) -> list[Exit]:
        """A death is forgiven if a rank has finished, and an exception if the job has shrunk."""
        if not self._has_succeeded:
            return self._failures
        return self._exceptions[-1:] if len(self._failures) > self._dropped else []
