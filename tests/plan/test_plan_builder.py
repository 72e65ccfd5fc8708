"""The builder's vocabulary, and what it says when it is misused."""

import numpy as np
import pytest

from plait.check import prove
from plait.errors import PlanError
from plait.plan import Builder, TaskKind


def test_tasks_are_grouped_by_stream_and_keep_their_slices_and_lines():
    plan = Builder("broadcast", 2, root=1)
    receiver, root = plan.ranks
    slot = receiver.receive(root.send(root.input, to=receiver))
    receiver.copy(slot, receiver.output)
    wait, copy, put, signal = plan.build()
    assert (wait.kind, signal.kind, wait.channel) == (
        TaskKind.WAIT,
        TaskKind.SIGNAL,
        signal.channel,
    )
    assert (put.sources, put.destinations) == ((root.input,), (slot,))
    assert (copy.sources, copy.destinations) == ((slot,), (receiver.output,))
    assert put.origin == wait.origin != copy.origin
    assert copy.origin.startswith("test_plan_builder.py:")


def test_messages_may_be_received_out_of_order():
    plan = Builder("broadcast", 2, root=0, chunks=2)
    root, receiver = plan.ranks
    messages = [root.send(root.input[chunk], to=receiver) for chunk in range(2)]
    for chunk in (1, 0):
        receiver.copy(receiver.receive(messages[chunk]), receiver.output[chunk])
    prove(plan.build())


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_signalling_all_peers_is_signalling_each_in_turn(ranks):
    at_once, in_turn = Builder("barrier", ranks), Builder("barrier", ranks)
    for rank in at_once.ranks:
        rank.signal_peers()
        rank.wait_for_peers()
    for rank in in_turn.ranks:
        for distance in range(1, ranks):
            rank.signal(rank.peer(distance))
        for distance in range(1, ranks):
            rank.wait(rank.peer(distance))
    plan = at_once.build()
    assert plan.digest == in_turn.build().digest
    assert all(task.origin.startswith("test_plan_builder.py:") for task in plan)


def test_numpy_integers_give_the_same_plan():
    plain = Builder("reduce", 2, chunks=3, root=1).build()
    assert (
        Builder("reduce", np.int64(2), chunks=np.int8(3), root=np.int32(1)).build().digest
        == plain.digest
    )


def test_columns_cannot_change_after_the_proof():
    with pytest.raises(ValueError, match="WRITEABLE"):
        Builder("barrier", 2).build().hosts.setflags(write=True)


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda a, b: a.signal(1), "signal takes a stream of this builder"),
        (lambda a, b: a.wait(Builder("barrier", 1).ranks[0]), "wait takes a stream"),
        (lambda a, b: a.send(a.input, to=1), "not to 1"),
        (lambda a, b: a.send(to=b), "send needs a source"),
        (lambda a, b: a.send([a.input, b.input], to=b), "send takes slices"),
        (lambda a, b: a.reduce(a.input, a.output), "takes a list of sources"),
        (lambda a, b: a.reduce([], a.output), "needs a source and a destination"),
        (lambda a, b: a.copy(a.input), "needs a source and a destination"),
        (lambda a, b: a.copy(a.send(a.input, to=b), a.output), "takes slices"),
        (lambda a, b: a.scratch(4), "scratch takes slices"),
        (lambda a, b: a.receive(b), "not <Stream 1 of rank 1>"),
        (lambda a, b: a.receive(a.send(a.input, to=b)), "did not send to this stream"),
    ],
)
def test_misuse_names_the_line(misuse, complaint):
    with pytest.raises(PlanError, match=rf"test_plan_builder\.py:\d+: .*{complaint}"):
        misuse(*Builder("all_reduce", 2, chunks=2).ranks)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"collective": "allreduce"}, "allowed: all_reduce, reduce"),
        ({"ranks": 0}, "ranks is 0"),
        ({"ranks": 2.0}, "allowed: a whole number"),
        ({"root": 0}, "all_reduce has no root"),
        ({"collective": "gather"}, "gather needs 0 to 1"),
        ({"hosts": ["a", "b"]}, "a host is 'a'"),
        ({"collective": "all_to_all", "ranks": 1 << 16, "chunks": 1 << 32}, "chunks is"),
    ],
)
def test_bad_collective(arguments, complaint):
    with pytest.raises(PlanError, match=complaint):
        Builder(**{"collective": "all_reduce", "ranks": 2, **arguments})
