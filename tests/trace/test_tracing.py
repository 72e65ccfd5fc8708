"""Real ranks record a trace, and `plait trace` reads it.

A rank that is to be late starts its pause only once the one that waits has entered its call, which
its trace shows. So no load on the machine can change who is to blame.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from in_process import exit_status

import plait
from plait._trace import file
from plait._trace.jobs import read_jobs
from plait._trace.ring import ANY_TAG, read_ring

pytestmark = pytest.mark.usefixtures("forked_ranks")

PAUSE = 0.3


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLAIT_TRACE", "traces/new")
    return tmp_path / "traces/new"


@pytest.fixture
def merge(folder, capsys):
    def run(*options, status=0):
        assert (exit_status("trace", folder, "-o", "out.json", *options) or 0) == status
        text, errors = capsys.readouterr()
        events = json.loads(Path("out.json").read_text())["traceEvents"]
        names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
        slices = [e | {"rank": names[e["pid"]]} for e in events if e["ph"] in "Xb"]
        return SimpleNamespace(text=text, errors=errors, events=events, slices=slices)

    return run


def await_calls(rank, name, unfinished=1):
    """Until that rank has so many calls of this name under way."""

    def under_way(ring):
        events = ring.events[ring.events["end"] == 0]
        return np.count_nonzero(events["operation"] == ring.owner.operations.index(name))

    folder = Path(os.environ["PLAIT_TRACE"])
    while (
        sum(under_way(read_ring(each)) for each in folder.glob(f"*-rank{rank}-*.ring")) < unfinished
    ):
        time.sleep(0.005)


def keep_waiting(rank, name, unfinished=1):
    await_calls(rank, name, unfinished)
    time.sleep(PAUSE)


def blamed(result, rank, name):
    """Whom each such slice of a rank waited for, and for how many seconds."""
    found = [e["args"] for e in result.slices if (e["rank"], e["name"]) == (f"rank {rank}", name)]
    return [(each.get("waited for rank"), each.get("waited (us)", 0) / 1e6) for each in found]


def assert_waited(result, rank, name, culprit, at=-1):
    found, seconds = blamed(result, rank, name)[at]
    assert found == culprit
    assert seconds > PAUSE / 2
    assert f"rank {culprit} kept rank {rank} waiting" in result.text


def late_all_reduce(comm):
    comm.barrier()
    if comm.rank == 1:
        await_calls(0, "all_reduce")
        keep_waiting(2, "all_reduce")
    before = time.time()
    comm.all_reduce(np.ones(256, np.float32))
    return time.time() - before


def barriers(comm):
    for _ in range(3):
        comm.barrier()


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_a_rank_that_sleeps_is_named(merge, transport, monkeypatch):
    monkeypatch.setenv("PLAIT_TRANSPORT", transport)
    seconds = plait.spawn(late_all_reduce, 3)
    result = merge()
    for rank in (0, 2):
        assert_waited(result, rank, "all_reduce", culprit=1)
        assert blamed(result, rank, "all_reduce")[0][1] < 1.1 * seconds[rank]
    assert blamed(result, 1, "all_reduce") == [(None, 0)]
    assert "3 ranks, 1 communicator, 6 calls" in result.text
    assert "Never finished" not in result.text
    assert "Gaps" not in result.text
    details = [e["args"] for e in result.slices if e["name"] == "all_reduce"]
    assert [(each["sequence"], each["bytes"]) for each in details] == [(2, 1024)] * 3


@pytest.mark.parametrize("name", ["scan", "exscan"])
def test_rank_0_of_a_scan_waits_for_a_higher_rank(merge, name):
    def body(comm):
        if comm.rank == 1:
            keep_waiting(0, name)
        getattr(comm, name)(np.ones(4))

    plait.spawn(body, 2)
    assert_waited(merge(), 0, name, culprit=1)


def test_a_broadcast_is_not_blamed_on_a_rank_that_came_after_its_end(folder, merge):
    plait.spawn(lambda comm: comm.broadcast(np.ones(4), 0), 3)
    # Whether a rank can be through so early depends on the plan, so the times are put in here.
    paths = [next(folder.glob(f"*-rank{rank}-*")) for rank in range(3)]
    start, step = read_ring(paths[0]).samples[0].ticks, 1_000_000
    for path, times in zip(paths, [(2, 3), (1, 4), (5, 6)], strict=True):
        overwrite(path, file.RING_AT, (start + step * np.array(times)).tobytes())
    result = merge()
    assert [blamed(result, rank, "broadcast")[0][0] for rank in range(3)] == [None, 0, None]


def test_only_the_wait_of_an_asynchronous_call_counts(merge):
    def program(comm):
        if comm.rank == 1:
            keep_waiting(0, "all_reduce")
        comm.all_reduce(np.ones(4), async_op=True).wait()
        if comm.rank == 1:
            keep_waiting(0, "barrier")
        work = comm.barrier(async_op=True)
        while not work.done():
            time.sleep(0.01)

    plait.spawn(program, 2)
    result = merge()
    assert_waited(result, 0, "wait for all_reduce", culprit=1)
    assert blamed(result, 0, "all_reduce") == blamed(result, 0, "barrier") == [(None, 0)]
    assert re.search(r"rank 1 kept rank 0 waiting for .* in 1 call,", result.text)
    assert "Never finished" not in result.text
    starts, ends = (
        {e["id2"]["local"]: e["ts"] for e in result.events if e["ph"] == ph} for ph in "be"
    )
    assert len(starts) == 4
    assert all(starts[each] <= ends[each] for each in starts)


def test_a_split_is_told_in_world_ranks_and_stays_in_the_folder(merge, folder):
    def program(comm):
        os.chdir("/")
        os.environ["PLAIT_TRACE"] = str(folder)
        with comm.split(comm.rank % 2, key=-comm.rank) as group:
            if comm.rank == 3:
                keep_waiting(1, "all_reduce")
            group.all_reduce(np.ones(4))

    plait.spawn(program, 4)
    result = merge()
    assert_waited(result, 1, "all_reduce", culprit=3)
    assert "4 ranks, 3 communicators" in result.text
    assert "Gaps" not in result.text


def test_messages_are_matched_by_peer_tag_and_order(merge):
    def program(comm):
        x, y, large = np.zeros(4), np.zeros(4), np.zeros(1 << 20)
        if comm.rank == 0:
            assert comm.recv(x, 1, tag=5, async_op=True).cancel()
            comm.barrier()
            comm.recv(x, 1, tag=5)
            comm.recv(x, 1, tag=5)
            comm.recv(x, 1, tag=6)
            plait.wait_any([comm.recv(x, plait.ANY, plait.ANY, async_op=True)])
            comm.send(large, 1)
            comm.probe(2)
            comm.recv(x, 2)
            comm.batch_send_recv([plait.Recv(x, 1, 8), plait.Recv(y, 2, 8)])
        elif comm.rank == 1:
            comm.barrier()
            comm.send(x, 0, tag=6)
            comm.send(x, 0, tag=5)
            await_event(lambda events: np.count_nonzero(events["number"] == 5) == 3)
            comm.send(x, 0, tag=5)
            keep_waiting(0, "send")
            comm.recv(large, 0)
            comm.send(x, 0, tag=8)
            comm.send(x, 2, tag=1)
        else:
            comm.barrier()
            await_event(lambda events: (events["flags"] & ANY_TAG).any())
            comm.send(x, 0, tag=7)
            keep_waiting(0, "probe")
            comm.send(x, 0)
            comm.recv(x, 1, tag=1)
            keep_waiting(0, "recv", unfinished=2)
            comm.send(x, 0, tag=8)

    def await_event(is_there):
        (path,) = Path(os.environ["PLAIT_TRACE"]).glob("*-rank0-*.ring")
        while not is_there(read_ring(path).events):
            time.sleep(0.005)
        time.sleep(PAUSE)

    plait.spawn(program, 3)
    result = merge()
    assert_waited(result, 0, "recv", culprit=1, at=1)
    assert blamed(result, 0, "recv")[2] == (None, 0)  # Its message had been sent first.
    assert_waited(result, 0, "wait for recv", culprit=2)
    assert_waited(result, 0, "send", culprit=1)
    assert_waited(result, 0, "probe", culprit=2)
    assert_waited(result, 0, "batch_send_recv", culprit=2)
    assert blamed(result, 0, "recv (cancelled)") == [(None, 0)]
    assert "recv from rank 2 with tag 7" in [e["args"].get("call") for e in result.slices]
    assert "Never finished" not in result.text


def test_a_ring_that_has_wrapped_is_reported_and_still_matched(merge):
    def program(comm):
        x = np.zeros(1)
        file.RING_EVENTS = 64 << comm.rank
        with comm.split(0) as group:
            for step in range(200):
                if comm.rank == 1 and step == 190:
                    keep_waiting(0, "recv")
                group.send(x, 0) if comm.rank else group.recv(x, 1)
                if comm.rank == 1 and step == 195:
                    keep_waiting(0, "barrier")
                group.barrier()

    plait.spawn(program, 2)
    result = merge()
    assert "the ring of rank 0 and rank 1 has wrapped in world/" in result.text
    assert f"lack {2 * 400 - 63 - 127} events" in result.text
    assert_waited(result, 0, "recv", culprit=1, at=-10)
    assert_waited(result, 0, "barrier", culprit=1, at=-5)


def test_a_killed_job_shows_where_its_ranks_were(merge):
    def program(comm):
        comm.barrier()
        if comm.rank == 0:
            comm.all_reduce(np.ones(4))
        elif comm.rank == 1:
            comm.recv(np.ones(4), 2, tag=3)
        await_calls(0, "all_reduce")
        await_calls(1, "recv")
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(plait.PlaitError):
        plait.spawn(program, 3)
    result = merge()
    assert "rank 0: all_reduce 2 of world, which rank 1 and rank 2 never called" in result.text
    assert "rank 1: recv from rank 2 with tag 3 of world, which rank 2 never matched" in result.text
    assert [e["name"] for e in result.slices if e["rank"] == "rank 2"] == ["barrier"]
    assert blamed(result, 0, "all_reduce (never finished)") == [(None, 0)]


def test_the_slices_of_a_track_never_overlap(merge):
    def program(comm):
        with ThreadPoolExecutor(2) as threads:
            if comm.rank == 0:
                list(threads.map(lambda tag: comm.recv(np.zeros(1), 1, tag), (1, 2)))
            else:
                await_calls(0, "recv", unfinished=2)
                for tag in (1, 2):
                    comm.send(np.zeros(1), 0, tag)
        comm.all_to_all(np.ones(2), send_counts=[1, 1])  # Two operations in one call.

    plait.spawn(program, 2)
    tracks = {}
    for each in merge().slices:
        tracks.setdefault(each["tid"], []).append((each["ts"], each["ts"] + each["dur"]))
    assert len(tracks) == 3
    for spans in tracks.values():
        assert all(one[1] <= other[0] + 1e-6 for one, other in pairwise(spans))


def test_runs_in_one_folder_stay_apart(merge, folder):
    plait.spawn(barriers, 2)
    plait.spawn(barriers, 3)
    first, second = re.findall(
        r"Job (\w+), .*: (\d) ranks, 1 communicator, (\d) calls", merge().text
    )
    assert (first[1:], second[1:]) == (("2", "6"), ("3", "9"))
    assert len(merge("--job", first[0]).slices) == 6
    assert all(path.stat().st_blocks * 512 < path.stat().st_size / 2 for path in folder.iterdir())


def edit_page(path, **changes):
    with path.open("r+b") as opened:
        page = json.dumps(json.loads(opened.read(file.HEADER_AT)) | changes)
        opened.seek(0)
        opened.write(page.encode().ljust(file.HEADER_AT))


def overwrite(path, offset, data):
    with path.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def test_a_missing_file_and_a_second_clock_are_reported(merge, folder):
    plait.spawn(barriers, 3)
    next(folder.glob("*-rank1-*")).unlink()
    edit_page(next(folder.glob("*-rank2-*")), boot="other", host="far\x1b[2J")
    text = merge().text
    assert "world has no file of rank 1" in text
    assert "the clocks of 2 hosts are compared" in text
    assert "far\\x1b[2J" in text


def test_a_damaged_file_is_named_and_the_others_are_merged(merge, folder, tmp_path):
    plait.spawn(barriers, 2)
    path = next(folder.glob("*-rank1-*"))
    whole = shutil.copy(path, tmp_path)
    for damage, message in [
        (lambda: path.write_bytes(b""), "its first page is not that of a trace"),
        (lambda: overwrite(path, 14, b"\xff"), "its first page is not that of a trace"),
        (lambda: os.truncate(path, file.RING_AT + 50), "bytes instead of"),
        (lambda: edit_page(path, version=2), "its version is 2; allowed: 1"),
        (lambda: edit_page(path, rank=2), "its rank is 2, of 2 ranks"),
        (lambda: edit_page(path, rank=0), "is of the same rank and communicator"),
        (lambda: edit_page(path, world_ranks=[0, 5]), "gives their communicator other ranks"),
        (lambda: overwrite(path, file.HEADER_AT, b"\xff" * 40), "its header is invalid"),
        (lambda: overwrite(path, file.HEADER_AT, b"\x09"), "its event 3 is invalid"),
        (lambda: overwrite(path, file.RING_AT + 40, b"\x7f" * 40), "its event 1 is invalid"),
    ]:
        damage()
        result = merge(status=2)
        assert result.errors.startswith(f"plait: {path} is left out: ")
        assert message in result.errors
        assert "world has no file of rank 1" in result.text
        assert [e["rank"] for e in result.slices] == ["rank 0"] * 3
        shutil.copy(whole, path)


def test_no_flipped_byte_gives_a_traceback(folder, capsys):
    def program(comm):
        x, other = np.zeros(1), 1 - comm.rank
        comm.all_reduce(x, async_op=True).wait()
        comm.batch_send_recv([plait.Send(x, other), plait.Recv(np.zeros(1), other)])
        comm.broadcast(x, 0)

    plait.spawn(program, 2)
    path = next(folder.glob("*-rank1-*"))
    whole = path.read_bytes()[: file.RING_AT + 200]
    for offset in [*range(file.HEADER_AT, file.HEADER_AT + 40), *range(file.RING_AT, len(whole))]:
        overwrite(path, offset, bytes([whole[offset] ^ (0x81 if offset % 2 else 0x01)]))
        assert exit_status("trace", folder, "-o", os.devnull) in (None, 0, 2)
        overwrite(path, offset, whole[offset : offset + 1])


def test_wrong_usage_is_one_line(folder, capsys):
    plait.spawn(barriers, 1)
    for arguments, message in [
        (["absent"], "absent: No such file or directory"),
        (["traces"], "traces has no trace; to record one, set PLAIT_TRACE=traces"),
        ([folder, "--job", "other"], "--job is 'other'; allowed: "),
        ([folder, "-o", next(folder.iterdir())], "which would replace an input"),
    ]:
        assert exit_status("trace", *arguments) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line


def test_a_folder_that_cannot_be_written_is_a_clear_error(folder):
    Path("traces").write_text("a file")
    with pytest.raises(plait.PlaitError, match=r"PLAIT_TRACE is 'traces/new', .* Not a directory"):
        plait.spawn(barriers, 2)


def test_the_first_page_has_room_for_the_most_ranks(folder):
    with plait.init() as comm:
        name, ranks = "job" + "/123456.1023" * 100, range(1023, -1, -1)
        file.start(comm._engine, str(folder), name, 1023, ranks, plait._core.OPERATIONS)
    (job,), damage = read_jobs(folder, "job")
    assert (job.groups[0].world_ranks, damage) == (list(ranks), [])


def test_tracing_loads_nothing_heavy(folder):
    program = (
        "import os, sys, plait; folder = os.environ.pop('PLAIT_TRACE'); plait.init().close(); "
        "before = set(sys.modules); os.environ['PLAIT_TRACE'] = folder; plait.init().close(); "
        "print(*sorted(set(sys.modules) - before))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in loaded if "json" not in name] == ["plait._trace", "plait._trace.file"]
