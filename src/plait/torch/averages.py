"""The exact average of integers, whose sum need not fit their dtype or any other."""

from collections.abc import Sequence

import numpy as np

from plait.torch.tensors import Array

DIGIT_BITS = 32


def digits(numbers: Array) -> list[Array]:
    """Their digits in base 2^32, the highest first. As int64, each has room for a sum."""
    if numbers.itemsize * 8 <= DIGIT_BITS:
        return [np.array(numbers, np.int64, order="C")]
    parts = (numbers >> DIGIT_BITS, numbers & ((1 << DIGIT_BITS) - 1))
    return [np.asarray(part, np.int64, order="C") for part in parts]


def divide(sums: Sequence[Array], divisor: int, out: Array) -> None:
    """Long division of the digits' sums. It rounds towards zero, as NCCL does."""
    quotient = remainder = np.zeros(out.size, np.int64)
    for total in sums:
        digit, remainder = np.divmod((remainder << DIGIT_BITS) + total.reshape(-1), divisor)
        quotient = (quotient << DIGIT_BITS) + digit
    if out.dtype.kind == "i":
        quotient += (quotient < 0) & (remainder != 0)
    np.copyto(out, quotient.reshape(out.shape), casting="unsafe")
