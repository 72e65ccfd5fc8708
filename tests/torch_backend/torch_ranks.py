"""Runs a function on ranks that have joined a process group."""

import os
import tempfile
from datetime import timedelta

import cloudpickle
import torch
import torch.distributed as dist
import torch.multiprocessing as mp

import plait.torch  # noqa: F401
from _plait_autoload import replacement

if not hasattr(dist, "all_gather_single"):  # Its name from PyTorch 2.13 on.
    dist.all_gather_single = dist.all_gather_into_tensor
    dist.reduce_scatter_single = dist.reduce_scatter_tensor

# Each rank is forked from a server that has PyTorch imported already, which saves seconds.
mp.get_context("forkserver").set_forkserver_preload(
    ["torch._dynamo", "torch.distributed.tensor", "plait.torch", "pytest"]
)


def _main(rank, call, ranks, backend, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    function, arguments = cloudpickle.loads(call)
    if backend == "replaced":
        os.environ["PLAIT_REPLACE"], backend = "gloo", "gloo"
        replacement.install()  # as the import of PyTorch would have
    dist.init_process_group(backend, f"file://{folder}/store", timedelta(seconds=60), ranks, rank)
    torch.save(function(rank, *arguments), f"{folder}/{rank}")
    if dist.is_initialized():
        dist.destroy_process_group()


def run(function, ranks, *arguments, backend="plait"):
    """Returns what `function(rank, *arguments)` returned on each rank."""
    with tempfile.TemporaryDirectory() as folder:
        call = cloudpickle.dumps((function, arguments))
        mp.start_processes(_main, (call, ranks, backend, folder), ranks, start_method="forkserver")
        return [torch.load(f"{folder}/{rank}") for rank in range(ranks)]


def assert_like_gloo(function, ranks, *arguments, **tolerance):
    expected = run(function, ranks, *arguments, backend="gloo")
    torch.testing.assert_close(run(function, ranks, *arguments), expected, **tolerance)
