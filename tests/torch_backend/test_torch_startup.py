"""The backend under each launcher and init method."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

PROGRAM = """
import os, sys, torch, torch.distributed as dist
import plait.torch
rank, size, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
method = sys.argv[1].format(port=port)
backend = "plait" if "env" in method else "cpu:plait"
dist.init_process_group(backend, method, rank=rank, world_size=size)
dist.all_reduce(x := torch.tensor([rank + 1]))
dist.isend(torch.ones(1 << 20), 1) if rank == 0 else dist.recv(torch.ones(1 << 20), 0)
os.write(1, f"total {x.item()}\\n".encode())
"""


def output_of(*command, **variables):
    result = subprocess.run(
        [sys.executable, *command], capture_output=True, text=True, env=os.environ | variables
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("launcher", "method", "transport"),
    [
        (["torch.distributed.run", "--standalone", "--nproc-per-node", "2"], "env://", "auto"),
        (["plait", "run", "-n", "2"], "env://", "tcp"),
        (["plait", "run", "-n", "2"], "tcp://127.0.0.1:{port}", "auto"),
    ],
)
def test_a_program_that_never_destroys_its_group(launcher, method, transport, tmp_path):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    assert output_of("-m", *launcher, script, method, PLAIT_TRANSPORT=transport) == "total 3\n" * 2


@pytest.mark.skipif(
    not metadata.entry_points(group="torch.backends", name="plait"), reason="Plait is not installed"
)
def test_no_import_is_needed_and_none_is_paid_for():
    program = (
        "import sys, torch.distributed as dist; print('plait' in sys.modules); "
        "dist.init_process_group('plait', store=dist.HashStore(), rank=0, world_size=1); "
        "print(dist.get_backend(), dist.Backend.default_device_backend_map['cpu'])"
    )
    assert output_of("-c", program) == "False\nplait gloo\n"


def test_the_example_reaches_one_loss_on_both_backends(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, sys, ddp_training\n"
        "ddp_training.WIDTH = 64\n"
        "ddp_training.main(int(os.environ['RANK']), 2, sys.argv[1])\n"
    )
    variables = {
        "PYTHONPATH": str(Path(__file__).parents[2] / "examples"),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    _, gloo, own = output_of(
        "-m", "plait", "run", "-n", "2", script, tmp_path, **variables
    ).splitlines()
    assert float(own.split()[-1]) == pytest.approx(float(gloo.split()[-1]))
