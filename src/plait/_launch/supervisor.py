"""The parent of a job's processes: it starts them, reports their ends, and leaves none behind.

It is a process of its own because a launcher that gets SIGKILL can clean up nothing. As a
subreaper it inherits every orphan below it, even one that started its own session. It is run by
path, without site-packages, and imports little: every job waits for it to start.

The launcher describes the processes in a file, sends each one's stdout and stderr, and then sends
bytes, each a signal number. The supervisor answers with a line per exit: index, return code,
time, whether it had been told to stop, and whether another process takes its place.
"""

import _socket
import ctypes
import marshal
import os
import select
import signal
import sys
import time

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36

GRACE = 0  # In place of a signal: send nothing yet, so that survivors can report what they saw.
STRAGGLER_SECONDS = 1.0
JOIN = {"PLAIT_JOIN": "1"}  # For a replacement.

# What follows a request to stop, and after how many seconds.
ESCALATION: dict[int, tuple[int, float]] = {
    GRACE: (signal.SIGTERM, 2.0),
    signal.SIGINT: (signal.SIGTERM, 2.0),
    signal.SIGHUP: (signal.SIGTERM, 2.0),
    signal.SIGTERM: (signal.SIGKILL, 3.0),
}


def prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "prctl failed")


def receive_outputs(control: int, launcher: int) -> list[int]:
    poll = select.poll()
    for descriptor in (control, launcher):
        poll.register(descriptor, select.POLLIN)
    rights: list[tuple[int, int, bytes]] = []
    if launcher not in dict(poll.poll()):
        link = _socket.socket(fileno=control)
        _, rights, *_ = link.recvmsg(1, _socket.CMSG_SPACE(8), _socket.MSG_CMSG_CLOEXEC)
        link.detach()
    if not rights:
        raise ConnectionError
    return list(memoryview(rights[0][2]).cast("i"))


def start(
    outputs: list[int],
    command: list[str],
    environment: dict[str, str],
    stdin: bool,
    cores: list[int],
    descriptors: list[int],
) -> int:
    """Start a process in a group of its own. It gets `outputs` and keeps `descriptors`."""
    supervisor = os.getpid()
    if pid := os.fork():
        return pid
    try:
        os.dup2(outputs[0], 1)
        os.dup2(outputs[1], 2)
        if not stdin:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        if cores:  # Before the program starts, so that its memory and threads are placed too.
            os.sched_setaffinity(0, cores)
        os.setpgid(0, 0)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == supervisor:
            os.execvpe(command[0], command, environment)
    except OSError as error:
        os.write(2, os.fsencode(f"cannot start {command[0]}: {error.strerror}\n"))
    finally:
        os._exit(127)


class Replacements:
    """Starts a process in the place of one that has failed, so many times in all."""

    def __init__(self, limit: int) -> None:
        self.left = limit
        self.rows: list[tuple[list[int], list[str], dict[str, str], list[int]]] = []

    def start(self, index: int) -> int:
        self.left -= 1
        outputs, command, environment, cores = self.rows[index]
        return start(outputs, command, environment | JOIN, False, cores, [])


def send_signal(child: int, number: int) -> None:
    """Signal a child's group if it leads one. A child is ours until reaped: its id is safe."""
    os.kill(-child if os.getpgid(child) == child else child, number)


def watch(running: dict[int, int], replacements: Replacements, control: int, launcher: int) -> None:
    """Report exits and pass signals on, until the processes or the launcher are gone."""
    wakeup, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    poll = select.poll()
    for descriptor in (wakeup, control, launcher):
        poll.register(descriptor, select.POLLIN)
    due: dict[int, float] = {}
    stopping = False
    while True:
        while running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if (index := running.pop(ended[0], None)) is not None:
                code = os.waitstatus_to_exitcode(ended[1])
                replaces = bool(code and replacements.left and not stopping and not due)
                line = f"{index} {code} {time.monotonic()} {stopping:d} {replaces:d}\n"
                os.write(control, line.encode())
                if replaces:
                    running[replacements.start(index)] = index
        if not running:
            return
        wait = max(0.0, min(due.values()) - time.monotonic()) * 1000 if due else None
        ready = dict(poll.poll(wait))
        if wakeup in ready:
            os.read(wakeup, 4096)
        asked = os.read(control, 64) if control in ready else None
        if launcher in ready or asked == b"":
            return
        now = time.monotonic()
        overdue = [number for number, deadline in due.items() if deadline <= now]
        for number in (*(asked or b""), *overdue):
            due.pop(number, None)
            if number in ESCALATION:
                following, seconds = ESCALATION[number]
                due.setdefault(following, now + seconds)
            stopping |= number not in (GRACE, signal.SIGSTOP, signal.SIGCONT)
            for pid in running:
                send_signal(pid, number)


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except OSError:  # It ended meanwhile, or is hidden from this user.
            continue
        if parent == os.getpid():
            found.append(int(name))
    return found


def sweep() -> None:
    """End whatever is left. The children of each process that ends become ours in turn."""
    deadline = time.monotonic() + STRAGGLER_SECONDS
    warned: set[int] = set()
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for pid in children():
            if time.monotonic() > deadline:
                send_signal(pid, signal.SIGKILL)
            elif pid not in warned:
                warned.add(pid)
                send_signal(pid, signal.SIGTERM)
        time.sleep(0.01)


def main(control: int, launcher: int, description: int) -> None:
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Were it ignored, exits would go unseen.
    processes, limit = marshal.loads(os.pread(description, os.fstat(description).st_size, 0))
    replacements = Replacements(limit)
    lent = {descriptor for *_, descriptors in processes for descriptor in descriptors}
    for descriptor in (control, launcher, description, *lent):
        os.set_inheritable(descriptor, False)
    try:
        running = {}
        for index, process in enumerate(processes):
            outputs = receive_outputs(control, launcher)
            running[start(outputs, *process)] = index
            command, environment, _, cores, _ = process
            replacements.rows.append((outputs, command, environment, cores))
            for descriptor in () if limit else outputs:
                os.close(descriptor)
        for descriptor in lent:
            os.close(descriptor)
        watch(running, replacements, control, launcher)
    except ConnectionError:  # The launcher is gone.
        pass
    finally:
        sweep()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    os._exit(0)
