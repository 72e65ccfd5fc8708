import io

import numpy as np
import pytest
import torch

from plait.errors import PlaitError
from plait.testkit import tensor_file


def dumped(value):
    tensor_file.dump(value, file := io.BytesIO())
    return file.getvalue()


def passed(value):
    return tensor_file.load(io.BytesIO(dumped(value)))


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.bool, torch.uint64, torch.complex64, torch.float8_e5m2]
)
def test_tensors_keep_values_and_strides(dtype):
    x = torch.arange(24).reshape(4, 6).to(dtype)
    for view in (x, x.T, x[1::2, 2:], x[0].expand(3, 6), x[1, 1], x[:0], x[:, :1]):
        copy = passed(view)
        assert (copy.dtype, copy.shape, copy.stride()) == (dtype, view.shape, view.stride())
        assert copy.to(torch.complex128).tolist() == view.to(torch.complex128).tolist()


def test_other_values_keep_their_types():
    value = {"a": [1, (2.5, None, "é")], 3: [1j, torch.int8, np.float32(1.5), 1 << 70, True]}
    assert repr(passed(value)) == repr(value)
    assert repr(passed([float("nan"), np.eye(2)[::-1]])) == repr([float("nan"), np.eye(2)[::-1]])
    leaf = passed(torch.ones(2, requires_grad=True))
    assert leaf.requires_grad
    assert leaf.is_leaf


def test_nothing_else_passes():
    with pytest.raises(PlaitError, match="cannot pass"):
        dumped([np.array([print])])
    with pytest.raises(PlaitError, match="cut short"):
        tensor_file.load(io.BytesIO(dumped(torch.ones(9))[:-1]))
    with pytest.raises(PlaitError, match="unknown description"):
        tensor_file.load(io.BytesIO(dumped(np.ones(1)).replace(b"<f8", b"|O8")))
