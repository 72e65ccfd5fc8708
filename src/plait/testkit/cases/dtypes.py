"""The names that case files give to types of input and of element. PyTorch is not needed here."""

from typing import Literal, NamedTuple

TENSOR_TYPES = ("tensor", "tensors", "tensor_tuple")
SCALAR_TYPES = ("scalar", "scalars", "scalar_tuple")
ATTR_TYPES = ("attr", "attrs", "attr_tuple")
INPUT_TYPES = TENSOR_TYPES + SCALAR_TYPES + ATTR_TYPES
SINGLE_TYPES = ("tensor", "scalar", "attr")

TEXT_DTYPES = ("string", "str", "non_param", "torch_dtype")


class Dtype(NamedTuple):
    torch_name: str
    kind: Literal["float", "complex", "int", "uint", "bool"]
    size: int  # bytes

    @property
    def is_integral(self) -> bool:
        return self.kind not in ("float", "complex")


_SPELLINGS = {
    Dtype("float64", "float", 8): "fp64 double",
    Dtype("float32", "float", 4): "fp32 float hf32 tf32",
    Dtype("float16", "float", 2): "fp16 half",
    Dtype("bfloat16", "float", 2): "bf16",
    Dtype("float8_e4m3fn", "float", 1): "fp8e4m3",
    Dtype("float8_e5m2", "float", 1): "fp8e5m2",
    Dtype("complex128", "complex", 16): "",
    Dtype("complex64", "complex", 8): "",
    Dtype("complex32", "complex", 4): "",
    Dtype("int64", "int", 8): "int64_t long",
    Dtype("int32", "int", 4): "int32_t int",
    Dtype("int16", "int", 2): "int16_t",
    Dtype("int8", "int", 1): "int8_t",
    Dtype("uint64", "uint", 8): "uint64_t",
    Dtype("uint32", "uint", 4): "uint32_t",
    Dtype("uint16", "uint", 2): "uint16_t",
    Dtype("uint8", "uint", 1): "uint8_t",
    Dtype("bool", "bool", 1): "attr_bool",
}
DTYPES = {
    name: dtype
    for dtype, names in _SPELLINGS.items()
    for name in (*names.split(), dtype.torch_name)
}
INTEGERS = tuple(dtype.torch_name for dtype in _SPELLINGS if dtype.kind in ("int", "uint"))
# Standards know a float by its first spelling. An output may be of a kind that no input has.
SHORT_NAMES = {
    dtype.torch_name: names.split()[0]
    for dtype, names in _SPELLINGS.items()
    if dtype.kind == "float"
} | {"float8_e4m3fnuz": "fp8e4m3", "float8_e5m2fnuz": "fp8e5m2"}


def find_dtype(name: str, input_type: str = "tensor") -> Dtype | None:
    """None for text, and for what only a plugin defines."""
    name = name.strip().lower().removeprefix("torch.")
    return DTYPES.get("int64" if name == "int" and input_type in ATTR_TYPES else name)


def element_size(name: str) -> int:
    """In bytes. A plugin's type is taken to be as large as fp32."""
    return (find_dtype(name) or DTYPES["fp32"]).size


def unknown_dtype(name: str) -> str:
    usual = ", ".join(dtype.torch_name for dtype in _SPELLINGS)
    return f"{name!r} is unknown; allowed: {usual}, their short forms, or one from a plugin"
