"""A Python that has imported Plait, and runs `python -c` commands in forks of itself, one by one.

See forked.py, which starts it and holds the other end of its socket.
"""

import fcntl
import gc
import os
import pickle
import select
import signal
import socket
import sys

# What nearly every rank of a test goes on to import.
import pytest  # noqa: F401
import reference  # noqa: F401

import plait._launch.spawn.rank
import plait.graph.program  # noqa: F401
from plait._util.exit_notice import exit_notice

MESSAGE_BYTES = 1 << 17


def serve(channel):
    """Returns only in a child, with what it is to run."""
    while True:
        message, received, *_ = socket.recv_fds(channel, MESSAGE_BYTES, 16)
        if not message:
            os._exit(0)
        if not (child := os.fork()):
            channel.close()
            return *pickle.loads(message), received
        for descriptor in received:
            os.close(descriptor)
        watch(child, channel)


def watch(child, channel):
    notice = exit_notice(child)
    channel.send(b"%d" % child)
    if notice not in select.select([notice, channel], [], [])[0]:  # The tests are gone.
        os.killpg(child, signal.SIGKILL)
        os._exit(0)
    os.close(notice)
    channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def renumber(received, numbers):
    # First out of the way, since one's new number may be another's old one.
    moved = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers) + 1) for each in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


def main():
    gc.freeze()  # A child's collections would copy every page.
    channel = socket.socket(fileno=int(sys.argv[1]))
    (program, *arguments), environment, folder, numbers, received = serve(channel)
    os.setsid()
    renumber(received, numbers)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["-c", *arguments]
    exec(program, vars(sys.modules["__main__"]))  # Python then exits as it always does.
