"""Bad arguments and settings."""

import re

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import plait

# A call on 2 ranks, and what its error must say.
BAD_CALLS = [
    (lambda c, x: c.all_reduce(x, "mean"), "op is 'mean'; allowed: sum, prod, max, min, avg"),
    (lambda c, x: c.all_reduce(x, ["sum"]), "op is ['sum']"),
    (lambda c, x: c.all_reduce(x, "xor"), "op is 'xor'; allowed for dtype float64: sum"),
    (lambda c, x: c.all_reduce(x.astype(int), "avg"), "op is 'avg'; allowed for dtype int64"),
    (lambda c, x: c.all_reduce(x.astype(complex), "max"), "allowed for dtype complex128"),
    (lambda c, x: c.all_reduce(x.astype(ml_dtypes.float8_e5m2)), "dtype float8_e5m2, which can"),
    (lambda c, x: c.all_reduce(x.astype(">f4")), "x has dtype >f4, in another byte order"),
    (lambda c, x: c.all_gather(x.astype(object)), "x has dtype object"),
    (lambda c, x: c.all_reduce([1, 2]), "x is [1, 2], of type list"),
    (lambda c, x: c.all_reduce(None), "x is None"),
    (lambda c, x: c.all_reduce(2**400), "x is an integer of 401 bits; allowed: up to 383"),
    (lambda c, x: c.all_reduce(np.ma.array(x)), "x is a masked array"),
    (lambda c, x: c.all_gather(x, out=np.ma.zeros(8)), "out is a masked array"),
    (lambda c, x: c.all_reduce(1.5, "xor"), "op is 'xor'; allowed for dtype float64"),
    (lambda c, x: c.all_reduce(1, out=x), "out has shape (4,); allowed: ()"),
    (lambda c, x: c.all_reduce(np.broadcast_to(1, 4)), "x is read-only"),
    (lambda c, x: c.all_reduce(as_strided(x, (2, 2), (8, 8))), "its elements overlap"),
    (lambda c, x: c.all_reduce(x, out=np.broadcast_to(1.0, 4)), "out is read-only"),
    (lambda c, x: c.all_reduce(x, out=np.empty(5)), "out has shape (5,); allowed: (4,)"),
    (
        lambda c, x: c.all_reduce(x, out=np.empty(4, "f4")),
        "out has dtype float32; allowed: float64",
    ),
    (lambda c, x: c.all_reduce(x[:3], out=x[1:]), "out overlaps x"),
    (lambda c, x: c.all_reduce(x, out=x[::-1]), "out overlaps x"),
    (lambda c, x: c.all_gather(x[1:3], out=x), "out overlaps x"),
    (lambda c, x: c.all_reduce(x, algorithm="fast"), "algorithm is 'fast'; allowed for all_reduce"),
    (lambda c, x: c.all_reduce(x, algorithm=3), "algorithm is 3"),
    (lambda c, x: c.broadcast(x, 2), "root is 2; allowed: an integer from 0 to 1"),
    (lambda c, x: c.reduce(x, -1), "root is -1"),
    (lambda c, x: c.gather(x, 0.0), "root is 0.0"),
    (lambda c, x: c.gather(x, True), "root is True"),
    (lambda c, x: c.broadcast_object(x, None), "root is None"),
    (lambda c, x: c.all_gather_object(lambda: 0), "obj is of type function"),
    (lambda c, x: c.all_gather(x, counts=[4]), "counts is [4]; allowed: 2 integers"),
    (lambda c, x: c.all_gather(x, counts=[3, 3]), "is 3; allowed: 4, the rows of x"),
    (lambda c, x: c.reduce_scatter(x[:3]), "x has shape (3,); allowed: a number of rows that"),
    (lambda c, x: c.reduce_scatter(x, counts=[5, -1]), "counts is [5, -1]"),
    (lambda c, x: c.reduce_scatter(x, counts=[1, 1]), "allowed: a sum of 4"),
    (lambda c, x: c.scatter(None, 1 - c.rank), "out is None"),
    (lambda c, x: c.all_to_all(x, send_counts=[1, 1]), "send_counts is [1, 1]"),
    (lambda c, x: c.all_to_all(x, recv_counts=[1, 1]), "is 1; allowed: 2"),
    (lambda c, x: c.send(x, 2), "peer is 2; allowed: an integer from 0 to 1, or None"),
    (lambda c, x: c.send(x, plait.ANY), "peer is plait.ANY"),
    (lambda c, x: c.recv(x, -1), "peer is -1"),
    (lambda c, x: c.recv(x, 0, tag="a"), "tag is 'a'"),
    (lambda c, x: c.split("red"), "color is 'red'"),
    (lambda c, x: c.empty((2, -1), "f4"), "shape is (2, -1)"),
    (lambda c, x: c.empty(2**60, "f4"), "at most this machine's memory"),
    (lambda c, x: c.empty(2, "real"), "dtype is 'real'"),
    (lambda c, x: c.empty(2, object), "dtype object"),
]


def test_bad_arguments_are_named_and_leave_the_communicator_usable():
    def body(comm):
        for call, text in BAD_CALLS:
            with pytest.raises(plait.ArgumentError, match=re.escape(text)):
                call(comm, np.zeros(4))
            assert comm.all_reduce(1) == 2

    plait.spawn(body, 2)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PLAIT_TIMEOUT", "soon"),
        ("PLAIT_TIMEOUT", "-1"),
        ("PLAIT_TIMEOUT", "nan"),
        ("PLAIT_BUFFER_SIZE", "12"),
        ("PLAIT_ALGORITHM", "barrier=ring"),
        ("WORLD_SIZE", "two"),
    ],
)
def test_a_bad_variable_is_named(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(plait.ArgumentError, match=f"{variable} is '{value}'; allowed"):
        plait.init()


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"timeout": 0}, "timeout is 0"),
        ({"store": {}, "rank": 2, "size": 2}, "rank is 2; allowed: an integer from 0 to 1"),
        ({"store": {}, "rank": 0}, "size is None"),
        ({"store": 5, "rank": 0, "size": 1}, "store is of type int"),
        ({"rank": 0, "size": 2}, "MASTER_PORT is not set"),
    ],
)
def test_a_bad_argument_of_init_is_named(arguments, text):
    with pytest.raises(plait.ArgumentError, match=text):
        plait.init(**arguments)


def test_settings_take_the_spellings_that_people_use():
    with plait.init(None, algorithm=" Two-Shot; broadcast=RING ", buffer_size="1.5 MiB") as comm:
        settings = comm._endpoint.settings
    assert dict(settings.algorithm) == {
        "all_reduce": "two_shot",
        "reduce": "two_shot",
        "broadcast": "ring",
    }
    assert (settings.buffer_size, settings.timeout) == (3 << 19, float("inf"))
