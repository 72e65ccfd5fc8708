"""Draws the elements of a tensor. NumPy does it, as its streams do not depend on the processor."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch

from plait.testkit.cases.dtypes import Dtype
from plait.testkit.cases.ranges import Constant, Normal, Number, Pick, Range, Uniform

Array = np.ndarray[Any, Any]
Sampler = Callable[[int], Array]  # so many values, in the wide type of their kind

BLOCK = 2**18  # elements drawn at a time, which bounds the memory needed beside the tensor
OUTLIER_SHARE = 0.001

_RNG = np.random.Generator(np.random.PCG64(0))


def stream(key: tuple[int, ...]) -> np.random.Generator:
    """The start of the key's stream, valid until the next call.

    One generator is rewound, since making one takes longer than drawing a small tensor.
    """
    digest = hashlib.blake2b(repr(key).encode(), digest_size=32).digest()
    _RNG.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": int.from_bytes(digest[:16]), "inc": int.from_bytes(digest[16:]) | 1},
        "has_uint32": 0,
        "uinteger": 0,
    }
    return _RNG


def draw_tensor(
    shape: Sequence[int],
    dtype: Dtype,
    values: Range,
    rng: np.random.Generator,
    outliers: Sequence[Number] = (),
) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=getattr(torch, dtype.torch_name))
    flat, sample = tensor.view(-1), sampler(values, dtype, rng)
    has_imaginary_part = dtype.kind == "complex" and not isinstance(values, Constant)
    count = tensor.numel()
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        block = sample(2 * size).view(np.complex128) if has_imaginary_part else sample(size)
        if outliers:
            each = math.ceil(size * OUTLIER_SHARE)
            places = rng.choice(size, min(size, each * len(outliers)), replace=False)
            block[places] = np.resize(_exactly(outliers, dtype), places.size)
        (flat if size == count else flat[start : start + size]).copy_(torch.from_numpy(block))
    return tensor


def sampler(values: Range, dtype: Dtype, rng: np.random.Generator) -> Sampler:
    match values:
        case Constant(value):
            return _exactly([value], dtype).repeat
        case Uniform() if dtype.is_integral:
            low, high = _integers_within(values, dtype)
            return lambda size: rng.integers(low, high, size, _wide(dtype), endpoint=True)
        case Uniform():
            bounds = _floats_within(values, dtype)
            return lambda size: _blend(*bounds, rng.random(size)).clip(*bounds)
        case Normal(mean, std):
            return _normal(_blend(*mean, rng.random()), abs(_blend(*std, rng.random())), dtype, rng)
        case Pick(options):
            constants = [option.value for option in options if isinstance(option, Constant)]
            if len(constants) < len(options):
                return sampler(options[rng.integers(len(options))], dtype, rng)
            pool = _exactly(constants, dtype)
            return lambda size: rng.choice(pool, size)


def fitted(value: Number, dtype: Dtype) -> Number:
    """The nearest that the dtype's range has. So a finite number never turns into inf."""
    if dtype.kind == "bool":
        return bool(value)
    low, high = _limits(dtype)
    if dtype.is_integral:
        return 0 if math.isnan(value) else int(min(max(value, low), high))
    return float(min(max(value, low), high) if math.isfinite(value) else value)


def _exactly(values: Sequence[Number], dtype: Dtype) -> Array:
    return np.array([fitted(value, dtype) for value in values], _wide(dtype))


def _wide(dtype: Dtype) -> Any:
    if not dtype.is_integral:
        return np.float64
    return np.uint64 if dtype.torch_name == "uint64" else np.int64


@cache
def _limits(dtype: Dtype) -> tuple[Number, Number]:
    if dtype.kind == "bool":
        return 0, 1
    info = (torch.iinfo if dtype.is_integral else torch.finfo)(getattr(torch, dtype.torch_name))
    return info.min, info.max


def _blend(low: Number, high: Number, share: Any) -> Any:
    """Without `high - low`, which overflows on the full range."""
    return float(low) * (1 - share) + float(high) * share


def _clamped(values: Uniform, dtype: Dtype) -> tuple[Number, Number]:
    least, most = _limits(dtype)
    return min(max(values.low, least), most), min(max(values.high, least), most)


def _integers_within(values: Uniform, dtype: Dtype) -> tuple[int, int]:
    """Or, if the range holds no integer, the two round it."""
    low, high = _clamped(values, dtype)
    first = math.floor(low) + 1 if values.is_low_open and low == values.low else math.ceil(low)
    last = math.ceil(high) - 1 if values.is_high_open and high == values.high else math.floor(high)
    return (first, last) if first <= last else (math.floor(low), math.ceil(high))


@lru_cache(maxsize=256)
def _floats_within(values: Uniform, dtype: Dtype) -> tuple[float, float]:
    """Bounds that the dtype holds exactly, so that rounding cannot carry a value past them."""
    low, high = map(float, _clamped(values, dtype))
    info = torch.finfo(getattr(torch, dtype.torch_name))

    def at_least(bound: float, is_open: bool) -> float:
        bound = math.nextafter(bound, info.max) if is_open else bound
        spacing = math.ldexp(info.eps, math.frexp(max(abs(bound), info.tiny))[1] - 1)
        return spacing if 0 < bound < spacing else math.ceil(bound / spacing) * spacing

    first, last = at_least(low, values.is_low_open), -at_least(-high, values.is_high_open)
    return (first, last) if first <= last else (low, high)


def _normal(mean: float, std: float, dtype: Dtype, rng: np.random.Generator) -> Sampler:
    if std == 0:
        return sampler(Constant(mean), dtype, rng)
    if dtype.kind == "bool":
        return sampler(Uniform(0, 1), dtype, rng)
    low, high = _limits(dtype)
    if dtype.is_integral:
        # Rounding a narrow bell, or clamping one that lies outside the dtype, gives a constant,
        # on which nearly any kernel is right.
        std = min(max(std, 1), (high - low) / 4)
        mean = min(max(mean, low + std), high - std)
        high = float(high) if float(high) <= high else math.nextafter(high, 0)

    def sample(size: int) -> Array:
        drawn: Array = rng.normal(mean, std, size).clip(float(low), high)
        return drawn.round().astype(_wide(dtype)) if dtype.is_integral else drawn

    return sample
