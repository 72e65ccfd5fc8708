"""What the collectives must give, by torch.distributed on the reference node's backend."""

import torch
import torch.distributed as dist

OPS = {"sum": "SUM", "prod": "PRODUCT", "min": "MIN", "max": "MAX"}


def all_reduce(x, op="sum"):
    dist.all_reduce(x, getattr(dist.ReduceOp, OPS[op]))
    return x


def reduce(x, root, op="sum"):
    dist.reduce(x, root, getattr(dist.ReduceOp, OPS[op]))
    return x if dist.get_rank() == root else None


def reduce_scatter(x, op="sum", counts=None):
    return own_rows(all_reduce(x, op), counts)


def broadcast(x, root):
    dist.broadcast(x, root)
    return x


def scatter(x, root, counts=None):
    return own_rows(broadcast(x, root), counts)


def all_gather(x, counts=None):
    # Gloo gathers only pieces of one size.
    ranks = dist.get_world_size()
    return all_to_all(torch.cat([x] * ranks), [len(x)] * ranks, counts or [len(x)] * ranks)


def gather(x, root, counts=None):
    joined = all_gather(x, counts)
    return joined if dist.get_rank() == root else None


def all_to_all(x, send_counts=None, recv_counts=None):
    received = x.new_empty((sum(recv_counts or [len(x)]), *x.shape[1:]))
    dist.all_to_all_single(received, x, recv_counts, send_counts)
    return received


def send_recv(x, pairs):
    rank, received = dist.get_rank(), None
    sends = [dist.isend(x, target) for source, target in pairs if source == rank]
    for source, target in pairs:
        if target == rank:
            dist.recv(received := torch.empty_like(x), source)
    for send in sends:
        send.wait()
    return received


def own_rows(x, counts):
    return x.split(counts or len(x) // dist.get_world_size())[dist.get_rank()]
