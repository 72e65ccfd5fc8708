"""The reduction kernels of every instruction set, bit for bit against NumPy."""

import numpy as np
import pytest
from reference import COMPLEX, FLOATS, REDUCIBLE, assert_same, ops_for, reduced, values

from plait import _core
from plait._runtime.dtypes import kernel_for


def run(sources, op, vector_bytes):
    out = np.empty_like(sources[0])
    divisor = len(sources) if op == "avg" else 1
    _core.reduce(kernel_for(out.dtype, op), sources, out, divisor, vector_bytes)
    return out


def assert_same_but_for_nan_payloads(actual, expected, op):
    wide, wide_expected = actual.astype(complex), expected.astype(complex)
    numbers = ~np.isnan(wide_expected)
    assert (np.isnan(wide) == ~numbers).all()
    if op in ("max", "min"):  # NumPy leaves open which of two zeros wins
        numbers &= (wide != 0) | (wide_expected != 0)
    assert_same(actual[numbers], expected[numbers])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", REDUCIBLE, ids=str)
def test_any_bits_at_any_length(dtype, vector_bytes):
    for op in ops_for(dtype):
        # NumPy may fuse a complex product's multiply and add, so those must be exact.
        exact = op if dtype in COMPLEX and op == "prod" else None
        for length in (0, 1, 7, 33, 131, 4099):
            for count in (2, 3, 9):
                sources = [values([length, s], length, dtype, exact) for s in range(count)]
                actual, expected = run(sources, op, vector_bytes), reduced(sources, op)
                if exact:
                    assert (actual == expected).all()
                elif dtype in FLOATS + COMPLEX:
                    assert_same_but_for_nan_payloads(actual, expected, op)
                else:
                    assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_16_bit_value(dtype, vector_bytes):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    for op in ops_for(dtype):
        for other in (np.zeros_like(every), every[::-1].copy(), np.roll(every, 1025), every):
            actual = run([every, other], op, vector_bytes)
            assert_same_but_for_nan_payloads(actual, reduced([every, other], op), op)
