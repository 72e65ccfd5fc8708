"""Write an all-reduce, prove it and run it: python examples/custom_algorithm.py"""

import numpy as np

import plait
from plait.plan import Builder, Plan

RANKS = 5


def tree_all_reduce(ranks: int) -> Plan:
    """Sum up a binary tree to rank 0, then pass the total back down."""
    plan = Builder("all_reduce", ranks, name="tree")
    children = {rank: plan.ranks[2 * rank.rank + 1 : 2 * rank.rank + 3] for rank in plan.ranks}
    parents = {child: rank for rank in plan.ranks for child in children[rank]}

    upward, downward = {}, {}
    for rank in reversed(plan.ranks):
        parts = [rank.input, *(rank.receive(upward[child]) for child in children[rank])]
        if rank in parents:
            upward[rank] = rank.send(*parts, to=parents[rank])
        else:
            downward[rank] = rank.send(*parts, to=children[rank], keep=rank.output)

    for rank in plan.ranks[1:]:
        total = rank.receive(downward[parents[rank]])
        downward[rank] = rank.send(total, to=children[rank], keep=rank.output)
    return plan.build()


def add_up(comm: "plait.Communicator") -> list[float]:
    x = np.arange(4.0) * (comm.rank + 1)
    comm.all_reduce(x, algorithm=tree_all_reduce(comm.size))
    return x.tolist()


if __name__ == "__main__":
    # all_reduce would refuse a faulty plan too, but this needs no processes.
    print("proof:", plait.check_plan(tree_all_reduce(RANKS)))
    for rank, result in enumerate(plait.spawn(add_up, RANKS)):
        print(f"rank {rank}: {result}")
