"""What this machine offers, as far as speed depends on it.

`root` is the directory that holds /proc and /sys. This is on the start-up path, hence no pathlib.
"""

import math
import os
from collections.abc import Iterator

_SC_LEVEL2_CACHE_SIZE = 191  # glibc's number, which Python has no name for
ASSUMED_CACHE_BYTES = 512 << 10


def cache_bytes() -> int:
    """The size of a core's second-level cache."""
    try:
        return max(os.sysconf(_SC_LEVEL2_CACHE_SIZE), 0) or ASSUMED_CACHE_BYTES
    except OSError:
        return ASSUMED_CACHE_BYTES


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def usable_cores(root: str = "") -> int:
    """How many of this process's threads can run all the time."""
    cores, quota = len(os.sched_getaffinity(0)), cpu_quota(root)
    return cores if quota is None else max(1, min(cores, math.floor(quota)))


def cpu_quota(root: str = "") -> float | None:
    """How many cores' worth of time the control groups allow, if they set a limit."""
    quotas = []
    for group in _cpu_groups(root):
        limit = _read(f"{group}/cpu.max").split() or [
            _read(f"{group}/cpu.cfs_quota_us"),
            _read(f"{group}/cpu.cfs_period_us"),
        ]
        if limit[0].isdecimal():  # No limit is "max" in version 2, and -1 in version 1.
            quotas.append(int(limit[0]) / int(limit[1]))
    return min(quotas, default=None)


def numa_node(root: str = "") -> int | None:
    """The NUMA node that holds every core that this process may run on, if there is one."""
    affinity = os.sched_getaffinity(0)
    return next((node for node, cpus in numa_nodes(root).items() if affinity <= cpus), None)


def numa_nodes(root: str = "") -> dict[int, set[int]]:
    """Each node's logical CPUs. Empty if the kernel does not tell."""
    nodes = f"{root}/sys/devices/system/node"
    online = sorted(_read_list(f"{nodes}/online"))
    return {node: _read_list(f"{nodes}/node{node}/cpulist") for node in online}


def core_siblings(cpu: int, root: str = "") -> set[int]:
    """The logical CPUs of the physical core that `cpu` is one of."""
    topology = f"{root}/sys/devices/system/cpu/cpu{cpu}/topology"
    return _read_list(f"{topology}/thread_siblings_list") | {cpu}


def _cpu_groups(root: str) -> Iterator[str]:
    """The directories of this process's control groups, and of their visible ancestors."""
    paths = {}
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    for line in _read(f"{root}/proc/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2]
        if kind not in paths or (kind == "cgroup" and "cpu" not in options.split(",")):
            continue
        # A container may have only its own part of the hierarchy mounted.
        top, directory = mount.split(" ")[3:5]
        steps = os.path.relpath(paths[kind], top).split("/")
        if ".." not in steps + paths[kind].split("/"):
            for depth in range(len(steps) + 1):
                yield "/".join([root + directory, *steps[:depth]])


def _read_list(path: str) -> set[int]:
    """The numbers in a file such as "0-3,8"."""
    spans = [span.split("-") for span in _read(path).split(",") if span]
    return {number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)}


def _read(path: str) -> str:
    """Empty if there is no such file: which ones exist depends on the kernel and the container."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
