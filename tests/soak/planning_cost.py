"""Measures what planning costs a rank. docs/dev/soak.md describes the two commands."""

import argparse
import os
import resource
import time
import traceback
from multiprocessing import get_context
from statistics import mean

import numpy as np

import plait
from plait._runtime.lineage import layout_for
from plait._runtime.planning.planner import Planner, Query
from plait._runtime.planning.store import PlanStore
from plait._runtime.settings import Settings
from plait._system import memfd_create
from plait.algorithms.topology import Topology
from plait.plan.collective import COLLECTIVES, ROOTED

MIB = 1 << 20


def roots_of(ranks, count):
    """Spread over the hosts, and over the places on a host."""
    return [number * (ranks // count + 1) % ranks for number in range(count)]


def timed_calls(comm, size, roots):
    """The CPU seconds of the first calls, and of the same calls again."""
    times = []
    for _ in range(2):
        total = np.full(size // 4, comm.rank, np.float32)
        copies = [np.full(size // 4, comm.rank, np.float32) for _ in roots]
        began = time.process_time()
        total = comm.all_reduce(total)
        for root, copy in zip(roots, copies, strict=True):
            comm.broadcast(copy, root)
        times.append(time.process_time() - began)
        assert (total == sum(range(comm.size))).all()
        assert all((copy == root).all() for root, copy in zip(roots, copies, strict=True))
    return times


def job(options):
    roots = roots_of(options.ranks, options.roots)

    def body(comm):
        comm.barrier()  # Or the first ranks would be charged for waiting while the last start.
        return timed_calls(comm, options.bytes, roots)

    first, again = zip(*plait.spawn(body, options.ranks), strict=True)
    print(
        f"{options.ranks} ranks, CPU of the mean rank: first calls {mean(first) * 1e3:.1f} ms "
        f"(most {max(first) * 1e3:.0f} ms), repeated {mean(again) * 1e3:.1f} ms"
    )


def plan_on_one_host(topology, queries, host=0):
    """Fork the host's ranks, and have each plan. Gives their CPU seconds and added bytes."""
    context, settings, fd = get_context("fork"), Settings(), memfd_create("plait-plans")
    local = [rank for rank, place in enumerate(topology.hosts) if place == host]
    costs = context.SimpleQueue()

    def peak_bytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

    def plan(rank):
        try:
            began, before = time.process_time(), peak_bytes()
            planner = Planner(rank, topology, settings, layout_for(rank, topology, settings))
            store = PlanStore(fd)
            for query in queries:
                planner.select(query, store)
            costs.put((time.process_time() - began, peak_bytes() - before))
        except BaseException:
            costs.put(traceback.format_exc())

    ranks = [context.Process(target=plan, args=(rank,)) for rank in local]
    for rank in ranks:
        rank.start()
    results = [costs.get() for _ in ranks]
    for rank in ranks:
        rank.join()
    stored = os.fstat(fd).st_blocks * 512
    os.close(fd)
    if failures := [result for result in results if isinstance(result, str)]:
        raise RuntimeError(failures[0])
    return [(seconds, added + stored / len(ranks)) for seconds, added in results]


def described(options):
    hosts = tuple(rank * options.hosts // options.ranks for rank in range(options.ranks))
    roots = roots_of(options.ranks, options.roots)
    for names in options.collectives:
        queries = [
            Query(name, root, block_bytes=options.bytes)
            for name in names.split("+")
            for root in (roots if name in ROOTED else [None])
        ]
        seconds, added = zip(*plan_on_one_host(Topology(hosts, hosts), queries), strict=True)
        print(
            f"{names}: the mean rank {mean(seconds):.3f} s and {mean(added) / MIB:.1f} MiB; "
            f"the most {max(seconds):.2f} s and {max(added) / MIB:.0f} MiB",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, ranks in ((job, 128), (described, 1024)):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        command.add_argument("--ranks", type=int, default=ranks)
        command.add_argument("--bytes", type=int, default=MIB, help="of a block")
        command.add_argument("--roots", type=int, default=8)
    command.add_argument("--hosts", type=int, default=16)
    command.add_argument(
        "collectives",
        nargs="*",
        default=["all_reduce+broadcast"],
        help=f"each is measured afresh, unless joined by '+': {', '.join(COLLECTIVES)}",
    )
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
