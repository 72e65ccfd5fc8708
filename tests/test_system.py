"""Plait on a Python that lacks some of `os`, and on a kernel that refuses pidfds."""

import ctypes
import errno
import os
import select
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import plait
from plait._system import Lifeline
from plait._util import exit_notice as notices

LIKE_CONDA = """
import os, signal
for module, name in (os, "memfd_create"), (os, "pidfd_open"), (signal, "pidfd_send_signal"):
    vars(module).pop(name, None)
"""
# A seccomp filter, which children inherit: load the call's number, and refuse pidfd_open.
WITHOUT_PIDFDS = """
import ctypes, errno, struct
rules = [(32, 0, 0, 0), (21, 0, 1, 434), (6, 0, 0, 0x50000 + errno.EPERM), (6, 0, 0, 0x7FFF0000)]
text = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, *map(word, (1, 0, 0, 0))) == 0
assert prctl(22, word(2), struct.pack("HP", len(rules), ctypes.addressof(text))) == 0
"""
A_RANK_DIES = """
import os, time, plait

def work(comm):
    print(comm.all_reduce(comm.rank + 1))
    comm.barrier()
    if comm.rank == 1:
        if not os.fork():
            time.sleep(60)
        os._exit(0)
    try:
        comm.barrier()
    except plait.PeerLostError as error:
        print("noticed:", error)

try:
    plait.spawn(work, 2)
except plait.PeerLostError:
    pass
"""


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_readable(descriptor, seconds):
    return bool(select.select([descriptor], [], [], seconds)[0])


@pytest.mark.parametrize("setting", [LIKE_CONDA, WITHOUT_PIDFDS], ids=["conda", "no pidfds"])
def test_a_job_runs_and_notices_a_death(setting):
    first, second, third = python(setting + A_RANK_DIES).splitlines()
    assert first == second == "3"
    assert third.startswith("noticed:") and "rank 1" in third


@pytest.mark.parametrize("refusal", [None, errno.ENOSYS, errno.EPERM])
@pytest.mark.parametrize("reaped", [False, True])
def test_an_exit_notice_comes_at_the_end_and_not_before(monkeypatch, refusal, reaped):
    def refuse(pid):
        raise OSError(refusal, os.strerror(refusal))

    if refusal:
        monkeypatch.setattr(notices, "pidfd_open", refuse)
    with subprocess.Popen(["sleep", "60"]) as child:
        notice = notices.exit_notice(child.pid)
        child.send_signal(signal.SIGSTOP)
        early = is_readable(notice, 0.05)
        child.kill()
        if reaped:
            child.wait()
        assert not early and is_readable(notice, 30)
        os.close(notice)


def test_a_child_that_a_library_forked_does_not_hold_a_lifeline():
    lifeline = Lifeline()
    watched = os.dup(lifeline.fileno())
    library = ctypes.PyDLL(None)
    if not (child := library.fork()):
        library.sleep(60)
        library._exit(0)
    try:
        assert not is_readable(watched, 0.02)
        lifeline.close()
        assert is_readable(watched, 30)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(watched)


def test_ml_dtypes_is_imported_only_for_its_own_dtypes():
    program = """
import sys, plait
comm = plait.init()
for name in "float16", "float32", "int16", "uint8", "complex64", "<f4", "bool":
    comm.all_reduce(comm.empty(3, name))
print("ml_dtypes" in sys.modules, comm.empty(3, "bfloat16").dtype)
"""
    assert python(program) == "False bfloat16\n"


def test_every_name_of_ml_dtypes_is_known_to_need_it():
    from plait._runtime.dtypes import _ML_DTYPES

    types = {name: each for name, each in vars(ml_dtypes).items() if isinstance(each, type)}
    names = [name for name, each in types.items() if issubclass(each, np.generic)]
    assert "bfloat16" in names
    assert [name for name in names if not _ML_DTYPES.search(name)] == []


def test_init_refuses_a_python_whose_lock_is_forced_off(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    with pytest.raises(plait.PlaitError, match="PYTHON_GIL=0"):
        plait.init()
