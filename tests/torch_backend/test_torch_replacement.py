"""PLAIT_REPLACE=gloo."""

import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from torch_ranks import run

import plait
import plait.torch
from plait.torch.release import HAS_PYTHON_BACKENDS

PROGRAM = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group(*sys.argv[1:])
groups = [None, dist.new_group(), dist.new_group(backend="gloo"), dist.new_group([0, 1], backend="cpu:gloo")]
for group in groups:
    dist.all_reduce(x := torch.ones(1), group=group)
    assert x.item() == 2
import plait.torch
names = [(dist.get_backend(group), plait.torch.communicator(group).size) for group in groups]
os.write(1, f"{names}\\n".encode())
"""  # noqa: E501


def launch(*command, **variables):
    return subprocess.run(
        [sys.executable, *command], capture_output=True, text=True, env=os.environ | variables
    )


@pytest.mark.parametrize(
    ("launcher", "variable", "asked"),
    [
        ("plait run --replace gloo -n 2", "", "gloo"),
        ("torch.distributed.run --standalone --nproc-per-node 2", " Gloo", ""),
    ],
)
def test_every_group_is_served_under_its_own_name(launcher, variable, asked, tmp_path):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    result = launch("-m", *launcher.split(), script, *asked.split(), PLAIT_REPLACE=variable)
    assert result.returncode == 0, result.stderr
    names = [(name, 2) for name in (asked or "undefined",) * 2 + ("gloo", "cpu:gloo")]
    assert result.stdout == f"{names}\n" * 2
    assert result.stderr.count("plait: serving") == 1


def test_a_switch_that_cannot_take_hold_is_an_error(tmp_path):
    assert "PLAIT_REPLACE names 'glo'" in launch("-c", "import torch", PLAIT_REPLACE="glo").stderr
    (script := tmp_path / "script.py").touch()
    command = "-m", "plait", "run", "--replace", "gloo", "-n", "1", script
    result = launch(*command, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert (result.returncode, "AUTOLOAD" in result.stderr) == (2, True)


def test_messages_are_taken_as_gloo_takes_them():
    def body(rank):
        if rank:
            for sent in (torch.arange(3.0), torch.ones(2, 3), torch.ones(4, dtype=torch.bool)):
                dist.send(sent, 0)
            return None
        found = [torch.full((5,), 9.0), torch.zeros(3, 2), torch.zeros(4, dtype=torch.uint8)]
        return [dist.recv(each) for each in found], [each.tolist() for each in found]

    assert run(body, 2, backend="replaced") == run(body, 2, backend="gloo")


@pytest.mark.parametrize("backend", ["gloo", "cpu:gloo,cuda:fake"][: 1 + HAS_PYTHON_BACKENDS])
def test_ddp_on_a_replaced_group(backend):
    def body(rank):
        from torch.testing._internal.distributed import fake_pg  # noqa: F401

        group, model = dist.new_group(backend=backend), torch.nn.Linear(1, 1)
        assert plait.torch.communicator(group).size == 2
        wrapped = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
        wrapped(torch.full((1,), 2.0 * rank)).backward()
        return model.weight.grad.item(), dist.get_backend(group)

    assert run(body, 2, backend="replaced") == [(1, backend)] * 2


def test_a_longer_message_and_mismatched_collectives_are_still_errors():
    def body(rank):
        with pytest.raises(plait.MismatchError):
            dist.all_reduce(torch.ones(2 + rank), group=dist.new_group())
        if rank:
            return dist.send(torch.ones(2), 0), dist.send(torch.ones(3), 0)
        dist.recv(strided := torch.zeros(8)[::2], 1)
        assert strided.tolist() == [1, 1, 0, 0]
        with pytest.raises(plait.MismatchError):
            dist.recv(torch.ones(2), 1)
        return None

    run(body, 2, backend="replaced")
