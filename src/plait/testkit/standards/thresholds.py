"""Each rule's thresholds by dtype. A threshold's name is also that of its option."""

from typing import Literal

from plait.testkit.cases.dtypes import INTEGERS

Rule = Literal["bytes", "equal", "integer", "relative", "scaled", "mixed", "double", "default"]
Table = dict[str, dict[str, float]]

# Bits after the leading one, and the exponent of the least normal number.
FORMATS = {
    "fp8e4m3": (3, -6),
    "fp8e5m2": (2, -14),
    "fp16": (10, -14),
    "bf16": (7, -126),
    "hf32": (10, -126),
    "fp32": (23, -126),
    "fp64": (52, -1022),
    "complex32": (10, -14),
    "complex64": (23, -126),
    "complex128": (52, -1022),
}
FP32_ALIKE = ("fp32", "hf32", "fp64", "complex64", "complex128")


def _table(names: str, common: dict[str, float], **rows: tuple[float, ...]) -> Table:
    rows |= dict.fromkeys(FP32_ALIKE, rows["fp32"]) | {"complex32": rows["fp16"]}
    return {
        dtype: dict(zip(names.split(), row, strict=True)) | common for dtype, row in rows.items()
    }


def integers(max_diff: float) -> Table:
    return {dtype: {"max_diff": max_diff} for dtype in INTEGERS}


_FP64 = {"max_error": 2**-34, "rms_error": 2**-35, "reference_ratio": 8}
# For 16 bits, 16 and 1.5 times the rounding of one result: a kernel may round its steps as well.
# For 32 bits, what a plain loop loses in a sum of 100,000 terms, and well below fp16's rounding.
DEFAULT = _table(
    "max_error rms_error reference_ratio",
    {},
    fp16=(2**-7, 1.5 * 2**-11, 2),
    bf16=(2**-4, 1.5 * 2**-8, 2),
    fp32=(2**-14, 2**-16, 8),
    fp8e4m3=(2**-3, 0.75 * 2**-4, 2),
    fp8e5m2=(2**-2, 0.75 * 2**-3, 2),
) | {"fp64": _FP64, "complex128": _FP64}
DEFAULT["hf32"] = DEFAULT["fp16"]
RELATIVE = _table(
    "thd",
    {"mare_ratio": 10},
    fp16=(2**-10,),
    bf16=(2**-7,),
    fp32=(2**-13,),
    fp8e4m3=(2**-3,),
    fp8e5m2=(2**-2,),
)
HIGH_PRECISION = _table(
    "error eb",
    {},
    fp16=(2**-11, 2**-10),
    bf16=(2**-8, 2**-7),
    fp32=(2**-14, 2**-14),
    fp8e4m3=(2**-4, 2**-3),
    fp8e5m2=(2**-3, 2**-2),
)
HIGH_PERFORMANCE = _table(
    "error eb",
    {},
    fp16=(2**-7, 2**-10),
    bf16=(2**-6, 2**-7),
    fp32=(2**-11, 2**-14),
    fp8e4m3=(2**-3, 2**-3),
    fp8e5m2=(2**-2, 2**-2),
)
_MIXED_NAMES = "rtol atol max_abs_error_limit"
_MIXED_COMMON = {"required_matched_ratio": 0.99, "max_ulp_multiple": 32}
_MIXED_ROWS = {
    "fp16": (1.95e-3, 1.95e-3, 0.1),
    "bf16": (1.56e-2, 1.56e-2, 1),
    "fp32": (9.77e-4, 1.53e-5, 0.01),
    "fp8e4m3": (0.125, 0.125, 0.5),
    "fp8e5m2": (0.25, 0.25, 1),
}
MIXED = _table(_MIXED_NAMES, _MIXED_COMMON, **_MIXED_ROWS)
MIXED_V2 = _table(
    _MIXED_NAMES,
    _MIXED_COMMON,
    **_MIXED_ROWS | {"fp16": (1e-3, 1e-3, 0.1), "bf16": (7.8e-3, 7.8e-3, 0.1)},
)
# Mixed tolerance leaves these to the relative rule, unless an option gives them a tolerance.
UNMIXED = ("fp64", "complex128")
DOUBLE = _table(
    "small_value small_value_atol",
    {"max_re_ratio": 10, "avg_re_ratio": 2, "root_mean_squared_ratio": 2, "number_count_ratio": 2},
    fp16=(2**-11, 2**-16),
    bf16=(2**-8, 2**-16),
    fp32=(2**-14, 2**-30),
    fp8e4m3=(2**-4, 2**-9),
    fp8e5m2=(2**-3, 2**-16),
)
