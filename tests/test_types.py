"""The public types, as mypy sees them from a user's program."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import plait

# Under --strict an unused `type: ignore` is an error, so each marks a mistake that must be caught.
PROGRAM = """
import array
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import plait
from plait import Work

Floats = NDArray[np.float32]


class Tensor:
    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def main(x: Floats, tensor: Tensor, buffer: "array.array[int]", later: bool) -> None:
    comm = plait.init()
    assert_type(comm.all_reduce(x), Floats)
    assert_type(comm.all_reduce(x, "max", async_op=True), Work[Floats])
    assert_type(comm.all_reduce(x, async_op=later), Floats | Work[Floats])
    assert_type(comm.all_reduce(x, out=tensor, async_op=True).wait(), Tensor)
    assert_type(comm.all_reduce(buffer), "array.array[int]")
    assert_type(comm.all_reduce(comm.rank), int)
    assert_type(comm.all_reduce(comm.rank, "avg"), float)
    assert_type(comm.reduce(0.5, 0), float | None)
    assert_type(comm.scan(x, "max", async_op=True), Work[Floats])
    assert_type(comm.scan(x, out=tensor), Tensor)
    assert_type(comm.exscan(comm.rank), int | None)
    assert_type(comm.broadcast(tensor, root=0), Tensor)
    assert_type(comm.all_gather(x, counts=[1, 2]), Floats)
    assert_type(comm.all_gather(tensor), NDArray[Any])
    assert_type(comm.gather(x, 0, async_op=True).wait(), Floats | None)
    assert_type(comm.reduce_scatter(x, out=tensor), Tensor)
    assert_type(comm.reduce_scatter(x, async_op=later), Floats | Work[Floats])
    assert_type(comm.scatter(x, 0), Floats)
    assert_type(comm.scatter(None, 0, out=x), Floats)
    assert_type(comm.all_to_all(x, send_counts=np.array([1, 2])), Floats)
    assert_type(comm.barrier(async_op=True), Work[None])
    assert_type(comm.all_gather_object("text"), list[str])
    assert_type(comm.recv(x, plait.ANY), int)
    assert_type(comm.send(x, None, async_op=True), Work[None])
    assert_type(comm.split(0), plait.Communicator)
    assert_type(plait.spawn(lambda comm: "text", 2), list[str])
    try:
        comm.batch_send_recv([plait.Send(x, 1), plait.Recv(x, 1)])
    except plait.PlaitError as error:
        assert_type(error.ranks, tuple[int, ...])

    comm.all_reduce(x).wait()  # type: ignore[attr-defined]
    comm.all_reduce(x, async_op=True).sum()  # type: ignore[attr-defined]
    comm.gather(x, 0).sum()  # type: ignore[union-attr]
    comm.all_reduce([1, 2])  # type: ignore[call-overload]
    comm.broadcast(x)  # type: ignore[call-overload]
    comm.scatter(None, 0)  # type: ignore[call-overload]
    comm.send(x, plait.ANY)  # type: ignore[call-overload]
"""


def test_a_user_s_program_gets_exact_types_and_its_mistakes_are_caught(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_every_overload_has_the_parameters_of_its_method():
    operations = plait.Communicator.__base__
    stub = ast.parse(Path(inspect.getfile(operations)).with_suffix(".pyi").read_text())
    [declared] = [node for node in stub.body if getattr(node, "name", "") == operations.__name__]
    overloads = [node for node in declared.body if isinstance(node, ast.FunctionDef)]
    public = {name for name in vars(operations) if not name.startswith("_")}
    assert {node.name for node in overloads} == public | {"__init__"}
    for node in overloads:
        real = inspect.getfullargspec(inspect.unwrap(getattr(operations, node.name)))
        assert [each.arg for each in node.args.args] == real.args, node.name
        assert [each.arg for each in node.args.kwonlyargs] == real.kwonlyargs, node.name
