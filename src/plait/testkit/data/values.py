"""The value of one input: a tensor, a scalar or an attribute."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.cases.dtypes import ATTR_TYPES, TEXT_DTYPES, Dtype, find_dtype, unknown_dtype
from plait.testkit.cases.model import InputCaseConfig
from plait.testkit.cases.ranges import INTERVAL, Constant, Number, Range, as_number, parse_range
from plait.testkit.data.drawing import draw_tensor, fitted, sampler

# Most attributes are constants, which need no generator.
LazyRng = Callable[[], np.random.Generator]


def make_value(config: InputCaseConfig, rng: LazyRng) -> Any:
    if config.is_range_default():
        return None
    if (name := config.dtype.lower()) in TEXT_DTYPES and not config.is_tensor():
        return _text(config.range_values, name, rng)
    if (dtype := find_dtype(name, config.type)) is None:
        raise PlaitError(f"dtype {unknown_dtype(config.dtype)}")
    if config.is_tensor():
        values = Constant(0) if config.is_range_null() else _range(config)
        return draw_tensor(config.data_shape(), dtype, values, rng(), _outliers(config))
    if config.is_range_null() or config.range_values is None:
        return None
    if config.type in ATTR_TYPES and dtype.kind != "complex":
        return _attribute(config, dtype, rng)
    # Rounded to its dtype, so that a C operator and its reference get the same number.
    return draw_tensor((), dtype, _range(config), rng()).item()


def _range(config: InputCaseConfig) -> Range:
    try:
        return parse_range(config.range_values)
    except PlaitError as error:
        raise PlaitError(f"range_values {error}") from None


def _outliers(config: InputCaseConfig) -> list[Number]:
    given = config.outlier_values or []
    numbers = [number for number in map(as_number, given) if number is not None]
    if len(numbers) != len(given):
        raise PlaitError(f"outlier_values is {given!r:.80}; allowed: a list of numbers")
    return numbers


def _attribute(config: InputCaseConfig, dtype: Dtype, rng: LazyRng) -> Any:
    given = config.range_values
    options = given if isinstance(given, list) else [given]
    if any(map(_is_word, options)):
        given = _picked(options, rng)
        if _is_word(given):
            return None if given in ("default", "null") else given
        config = config.model_copy(update={"range_values": given})
    values = _range(config)
    value = (
        values.value if isinstance(values, Constant) else sampler(values, dtype, rng())(1).item()
    )
    return fitted(value, dtype)


def _is_word(given: Any) -> bool:
    if isinstance(given, str):
        return as_number(given) is None and not INTERVAL.fullmatch(given)
    return given is None


def _text(given: Any, dtype_name: str, rng: LazyRng) -> Any:
    value = _picked(given, rng) if isinstance(given, list) and given else given
    if dtype_name != "torch_dtype" or value is None:
        return value
    if (dtype := find_dtype(str(value))) is None:
        raise PlaitError(f"range_values {unknown_dtype(value)}")
    return getattr(torch, dtype.torch_name)


def _picked(options: list[Any], rng: LazyRng) -> Any:
    return options[rng().integers(len(options)) if len(options) > 1 else 0]
