"""Quotas, NUMA nodes and binding, on machines described by a tree of /proc and /sys files."""

import os
from collections import Counter

import pytest

from plait._launch.affinity import share_cores, thread_counts
from plait._util.hardware import cpu_quota, numa_node, usable_cores

VERSION_2 = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
VERSION_1 = """\
31 20 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
32 20 0:28 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 20 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"""
# Two nodes of four cores. CPUs n and n + 8 are the threads of one core.
TWO_SOCKETS = {
    "sys/devices/system/node/online": "0-2",
    "sys/devices/system/node/node0/cpulist": "0-3,8-11",
    "sys/devices/system/node/node1/cpulist": "4-7,12-15",
    "sys/devices/system/node/node2/cpulist": "",  # Only memory.
} | {
    f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu % 8},{cpu % 8 + 8}"
    for cpu in range(16)
}


@pytest.fixture
def describe(tmp_path, monkeypatch):
    def describe(files, affinity=range(16)):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(affinity))
        return str(tmp_path)

    return describe


def version_2(path, limits):
    files = {f"sys/fs/cgroup/{group}/cpu.max": limit for group, limit in limits.items()}
    return files | {"proc/self/cgroup": f"0::{path}", "proc/self/mountinfo": VERSION_2}


def version_1(path, top, limits):
    files = {
        "proc/self/cgroup": f"4:cpu,cpuacct:{path}\n3:cpuset:/elsewhere\n0::/",
        "proc/self/mountinfo": VERSION_1.format(top=top),
    }
    for group, quota in limits.items():
        files[f"sys/fs/cgroup/cpu,cpuacct/{group}/cpu.cfs_quota_us"] = quota
        files[f"sys/fs/cgroup/cpu,cpuacct/{group}/cpu.cfs_period_us"] = 100000
    return files


@pytest.mark.parametrize(
    ("files", "quota", "cores"),
    [
        ({}, None, 16),
        (version_2("/a/b", {"a": "max 100000", "a/b": "max 100000"}), None, 16),
        (version_2("/a/b", {"a": "250000 100000", "a/b": "400000 100000"}), 2.5, 2),
        (version_2("/a/b", {"a/b": "150000 50000", "a/c": "1000 100000"}), 3, 3),
        (version_2("/", {".": "50000 100000"}), 0.5, 1),
        (version_2("/", {".": "6400000 100000"}), 64, 16),
        (version_2("/../outside", {".": "50000 100000"}), None, 16),
        (version_1("/a", "/", {".": -1, "a": -1}), None, 16),
        (version_1("/a/b", "/", {".": -1, "a": 300000, "a/b": -1}), 3, 3),
        (version_1("/docker/1f", "/docker/1f", {".": 200000}), 2, 2),
        (version_1("/docker/1f/job", "/docker/1f", {".": 200000, "job": 100000}), 1, 1),
    ],
)
def test_usable_cores_are_the_lesser_of_affinity_and_quota(describe, files, quota, cores):
    root = describe(files)
    assert (cpu_quota(root), usable_cores(root)) == (quota, cores)


@pytest.mark.parametrize(("affinity", "node"), [({0, 11}, 0), ({4, 7, 15}, 1), ({3, 4}, None)])
def test_the_numa_node_holds_the_whole_affinity(describe, affinity, node):
    assert numa_node(describe(TWO_SOCKETS, affinity)) == node


def test_a_machine_that_tells_nothing_is_one_node_of_plain_cores(describe):
    root = describe({}, {1, 2, 5})
    assert numa_node(root) is None
    assert share_cores(2, root) == [[1, 2], [5]]


@pytest.mark.parametrize(
    ("ranks", "affinity", "shares"),
    [
        (1, range(16), [list(range(16))]),
        (2, range(16), [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]]),
        (3, range(16), [[0, 1, 8, 9], [2, 3, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]]),
        (8, range(16), [[core, core + 8] for core in range(8)]),
        (3, {0, 1, 8, 9}, [[0], [8], [1, 9]]),
        (4, {0, 1, 2, 4, 12}, [[0], [1], [2], [4, 12]]),
        (5, {3, 4}, [[3], [3], [3], [4], [4]]),
    ],
)
def test_ranks_get_whole_nodes_and_whole_cores_first(describe, ranks, affinity, shares):
    assert share_cores(ranks, describe(TWO_SOCKETS, affinity)) == shares


@pytest.mark.parametrize("affinity", [range(16), range(3, 13), {0, 1, 2, 3, 8, 9, 7}])
def test_every_cpu_is_used_and_none_is_shared_more_than_it_must_be(describe, affinity):
    root = describe(TWO_SOCKETS, affinity)
    for ranks in range(1, 50):
        shares = share_cores(ranks, root)
        users = Counter(cpu for share in shares for cpu in share)
        assert len(shares) == ranks
        assert all(shares)
        assert users.keys() == set(affinity)
        assert max(users.values()) == -(-ranks // len(affinity))
        assert min(users.values()) == max(1, ranks // len(affinity))


@pytest.mark.parametrize(("limit", "threads"), [("max", 8), ("600000", 3), ("50000", 1)])
def test_a_quota_limits_the_threads(describe, limit, threads):
    root = describe(TWO_SOCKETS | version_2("/", {".": f"{limit} 100000"}))
    assert thread_counts(share_cores(2, root), root) == [threads, threads]
