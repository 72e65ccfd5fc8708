import pickle

import pytest

import plait
from plait.graph import InputError
from plait.torch.errors import translated


@pytest.mark.parametrize("kind", [plait.PlaitError, plait.StallError, InputError])
def test_any_error_of_plaits_is_also_a_runtime_error(kind):
    error = translated(kind("the cause"))
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert isinstance(each, kind) and isinstance(each, RuntimeError)
        assert (type(each), str(each)) == (type(error), "the cause")
