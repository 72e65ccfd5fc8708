"""A job whose ranks a test kills, stops or cuts off, and the program that they run."""

import json
import os
import select
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from forked import Forked

import plait
from plait._launch.launcher import rank_environments

PROGRAM = (
    f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); "
    "import surviving_ranks; surviving_ranks.main()"
)


def say(**event):
    os.write(1, json.dumps(event).encode() + b"\n")


def exercise(comm, members, step):
    """One of several kinds of call, checked against what these members must give."""
    own = members[comm.rank]
    match step % 5:
        case 0 | 1:
            ramp = np.arange(300_000 if step % 5 else 7, dtype=np.float64)
            assert (
                comm.all_reduce(ramp * own + step) == ramp * sum(members) + step * comm.size
            ).all()
        case 2 if comm.size > 1:
            received = np.empty(40_000)
            work = comm.recv(received, (comm.rank - 1) % comm.size, async_op=True)
            comm.send(np.full(40_000, float(own)), (comm.rank + 1) % comm.size)
            work.wait()
            assert (received == members[comm.rank - 1]).all()
        case 3:
            assert comm.broadcast_object(own, step % comm.size) == members[step % comm.size]
        case 4:
            assert comm.all_gather(np.array([own])).tolist() == members


def main():
    """Takes steps until its stdin is closed. Only those that all have agreed on count."""
    comm = plait.init()
    own, members, step, history = comm.rank, None, 0, []
    try:
        while True:
            try:
                if members is None:
                    members = comm.all_gather_object(own)
                    say(members=members, time=time.monotonic())
                exercise(comm, members, step)
                is_last = comm.all_reduce(len(select.select([0], [], [], 0)[0]), "max")
                has_worked = True
            except (plait.PeerLostError, plait.StallError) as error:
                say(lost=[members[rank] for rank in error.ranks] if members else [])
                has_worked = False
            if not comm.agree(has_worked):
                comm, members = comm.shrink(), None
                history.append([step, comm.size])
            elif is_last:
                return say(result=[members, step, history])
            else:
                step += 1
    except plait.PeerLostError as error:
        return say(excluded=str(error))


class Job(ExitStack):
    """With `hosts`, a list of each rank's network namespace."""

    def __init__(self, size, simulated_hosts=None, hosts=None, **variables):
        super().__init__()
        stdin, self._stop = os.pipe()
        self.ranks, self._outputs, self.events = [], [], [[] for _ in range(size)]
        for rank, environment in enumerate(rank_environments(size, simulated_hosts)):
            reader, writer = os.pipe()
            self._outputs.append(self.enter_context(os.fdopen(reader, "rb", buffering=0)))
            command, environment = [sys.executable, "-c", PROGRAM], environment | variables
            if hosts:
                del environment["LOCAL_WORLD_SIZE"]
                environment |= {"MASTER_ADDR": hosts[0].address(), "PLAIT_TOKEN": "a secret"}
                process = subprocess.Popen(
                    hosts[rank].prefix + command, env=environment, stdin=stdin, stdout=writer
                )
                self.callback(process.wait)
                self.callback(process.kill)
            else:
                process = Forked(command, environment, {0: stdin, 1: writer})
                self.callback(process.end)
            self.ranks.append(process)
            os.close(writer)
        os.close(stdin)
        self.callback(self.stop)

    def stop(self):
        if self._stop is not None:
            os.close(self._stop)
            self._stop = None

    def next(self, rank, kind, wanted=None):
        """Reads a rank's events up to the next of this kind, with this value if one is given."""
        while True:
            assert select.select([self._outputs[rank]], [], [], 60)[0], self.events
            line = self._outputs[rank].readline()
            assert line, (f"rank {rank} has ended", self.events)
            self.events[rank].append(event := json.loads(line))
            if kind in event and wanted in (None, event[kind]):
                return event

    def settle(self, members):
        """Returns when the last of them had its first result on a communicator of just these."""
        return max(self.next(rank, "members", members)["time"] for rank in members)

    def finish(self, members):
        """All of them must have taken the same steps, on the same communicators."""
        self.stop()
        results = [self.next(rank, "result")["result"] for rank in members]
        assert results == [results[0]] * len(members)
        assert results[0][0] == members
        assert [self.ranks[rank].wait() for rank in members] == [0] * len(members)
