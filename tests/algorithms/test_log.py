"""PLAIT_LOG=info."""

import numpy as np

import plait


def calls(comm):
    x = np.zeros(6, np.float32)
    for _ in range(3):
        comm.all_reduce(x)
    comm.all_reduce(np.zeros(4096, np.int16), "max")
    comm.broadcast(x, 1, algorithm="binomial")
    comm.all_gather(x[: comm.rank + 1], counts=[1, 2])
    comm.barrier()
    comm.scan(x, "min")
    comm.exscan(x)
    if comm.rank:
        comm.recv(x, plait.ANY, tag=7)
    else:
        comm.send(x, 1, tag=7)


def test_each_call_is_logged_with_its_choice_and_reason(monkeypatch, capfd):
    monkeypatch.setenv("PLAIT_LOG", "info")
    monkeypatch.setenv("PLAIT_ALGORITHM", "all_gather=bruck,exscan=doubling")
    plait.spawn(calls, 2)
    out, err = capfd.readouterr()
    assert not out
    for rank in range(2):
        start = f"plait: rank {rank} of 2: "
        lines = [line.removeprefix(start) for line in err.splitlines() if line.startswith(start)]
        expected = [
            *["all_reduce count=6 dtype=float32 op=sum: one_shot (the only candidate)"] * 3,
            "all_reduce count=4096 dtype=int16 op=max: two_shot (the lowest modelled cost: two",
            "broadcast count=6 dtype=float32 root=1: tree (asked for by the call)",
            "all_gather count=1,2 dtype=float32: nb (from PLAIT_ALGORITHM)",
            "barrier: mesh (",
            "scan count=6 dtype=float32 op=min: mesh (the only candidate)",
            "exscan count=6 dtype=float32 op=sum: doubling (from PLAIT_ALGORITHM)",
            ["send count=6 dtype=float32 peer=1 tag=7", "recv count=6 dtype=float32 peer=any"][
                rank
            ],
        ]
        for line, beginning in zip(lines, expected, strict=True):
            assert line.startswith(beginning)


def test_silent_by_default(capfd):
    plait.spawn(calls, 2)
    assert capfd.readouterr() == ("", "")
