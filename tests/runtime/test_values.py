"""Results that a careless runtime would get wrong in silence."""

import copy
import ctypes
import pickle
import platform
import subprocess
import sys

import numpy as np
import pytest

import plait
from plait.algorithms import ALGORITHMS
from plait.check import prove

pytestmark = pytest.mark.usefixtures("forked_ranks")


def test_the_average_of_float16_neither_overflows_nor_underflows(transport):
    def body(comm):
        rows = np.tile(np.float16([65504, -40000, 6e-8, 1]), (5, 500))
        rows[:, 3::4] = np.arange(5)[:, None]
        wanted = rows.mean(0, dtype=np.float32).astype(np.float16)
        own = rows[comm.rank]
        for algorithm in ALGORITHMS["all_reduce"]:
            assert (comm.all_reduce(own.copy(), "avg", algorithm=algorithm) == wanted).all()
            work = comm.all_reduce(own, "avg", out=own * 0, algorithm=algorithm, async_op=True)
            assert (work.wait() == wanted).all()
        for algorithm in ALGORITHMS["reduce"]:
            result = comm.reduce(own.copy(), 2, "avg", algorithm=algorithm)
            assert (result == wanted).all() if comm.rank == 2 else result is None
        for algorithm in ALGORITHMS["reduce_scatter"]:
            block = comm.reduce_scatter(own, "avg", algorithm=algorithm)
            assert (block.dtype, block.tolist()) == (np.float16, wanted[:400].tolist())

    plait.spawn(body, 5)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the mode as x86-64 keeps it")
def test_a_thread_s_floating_point_mode_changes_no_bit_and_is_kept():
    def body(comm):
        libm, mode = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        operands = [np.full(300, 1000, np.uint32).view(np.float32), np.full(3, 0.1 + comm.rank)]
        usual = [comm.all_reduce(x.copy(), "avg").tobytes() for x in operands]
        libm.fegetenv(mode)
        mode[7] |= 0xC040 * comm.rank  # flush to zero, read subnormals as zero, round up
        libm.fesetenv(mode)
        for algorithm in ("one_shot", "two_shot"):
            sums = [comm.all_reduce(x.copy(), "avg", algorithm=algorithm) for x in operands]
            assert [x.tobytes() for x in sums] == usual
        assert np.float64(comm.all_reduce(5e-324)).view(np.int64) == 2
        return (operands[0] + operands[0]).view(np.uint32)[0]

    assert plait.spawn(body, 2) == [2000, 0]


class Producer:
    def __init__(self, export):
        self.array, self._export = np.ones(2), export

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, *, max_version=None, copy=None):
        return self._export(self.array, max_version, copy)


def copies_unless_forbidden(array, version, copy):
    return array.__dlpack__(max_version=version, copy=copy is not False)


def always_copies(array, version, copy):
    return array.__dlpack__(max_version=version, copy=True)


def copies_without_saying_so(array, version, copy):
    if copy is False:
        raise BufferError("only by copy")
    return array.copy().__dlpack__()


class Immutable(bytes):
    """Like a JAX array: its export has no flags, and only its buffer says that it is read-only."""

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self):
        return np.ones(2).__dlpack__()


def test_a_result_never_goes_to_a_copy_or_to_an_immutable_array():
    def body(comm):
        for x in (Producer(always_copies), Producer(copies_without_saying_so), Immutable()):
            assert comm.all_gather(x).tolist() == [1] * 4
            assert not plait.asarray(x).flags.writeable
            with pytest.raises(plait.ArgumentError, match="x is read-only"):
                comm.all_reduce(x)
        return comm.all_reduce(Producer(copies_unless_forbidden)).array.tolist()

    assert plait.spawn(body, 2) == [[2, 2]] * 2


def test_a_tensor_whose_memory_is_not_its_value_is_refused():
    torch = pytest.importorskip("torch")

    def with_storage_of(size, part=slice(None)):
        tensor = torch.ones(64)[part]
        tensor.untyped_storage().resize_(size)
        return tensor

    with plait.init() as comm:
        for tensor, cause in (
            (torch.tensor([1 + 2j]).conj().imag, "negated lazily"),
            (with_storage_of(0), "freed or shrunk"),
            (with_storage_of(0, slice(8, 16)), "freed or shrunk"),
            (with_storage_of(252), "freed or shrunk"),
            (torch.utils.dlpack.to_dlpack(with_storage_of(0)), "has no memory"),
            (torch._efficientzerotensor(4), "allowed: a NumPy array"),
        ):
            with pytest.raises(plait.ArgumentError, match=cause):
                comm.all_gather(tensor)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_proved_plan_cannot_be_changed(clone):
    plan = plait.build_plan("all_reduce", "ring", 3)
    prove(plan)
    twin = clone(plan)
    assert twin.digest == plan.digest
    columns = twin.hosts, twin.slice_offsets, *twin.tasks.columns(), *clone(plan.slices).columns()
    for column in columns:
        with pytest.raises(ValueError, match="read-only"):
            column[:] = 0


def test_a_plan_for_in_place_calls_refuses_counts_that_cannot_be_in_place():
    def body(comm):
        builder = plait.Builder("all_to_all", 2, layout="aliased")
        a, b = builder.ranks
        messages = a.send(a.input[1], to=b), b.send(b.input[0], to=a)
        b.copy(b.receive(messages[0]), b.output[0])
        a.copy(a.receive(messages[1]), a.output[1])
        plan, x = builder.build(), np.arange(3) + 10 * comm.rank
        mirrored = [[1, 2], [2, 1]][comm.rank]
        result = comm.all_to_all(x, send_counts=mirrored, recv_counts=mirrored, algorithm=plan)
        with pytest.raises(plait.PlanError, match="proved only in place"):
            comm.all_to_all(x, send_counts=[1, 2], algorithm=plan)
        return result.tolist()

    assert plait.spawn(body, 2) == [[0, 10, 11], [1, 2, 12]]


def test_a_notebook_s_classes_and_functions_pass_between_ranks():
    notebook = """
import dataclasses, enum, pickle, plait

class Kind(enum.Enum):
    ION = 1

@dataclasses.dataclass
class Particle:
    mass: int
    kind: Kind = Kind.ION

def double(x):
    return 2 * x

def main():
    class Local(int):
        pass

    def work(comm):
        assert pickle.loads(pickle.dumps(Particle(1))) == Particle(1)
        assert comm.broadcast_object(double, 1) is double
        assert [type(each) for each in comm.all_gather_object(Local(1))] == [Local] * 2
        return comm.all_gather_object(Particle(comm.rank))

    assert plait.spawn(work, 2) == [[Particle(0), Particle(1)]] * 2

main()
"""
    subprocess.run([sys.executable, "-c", notebook], check=True)
