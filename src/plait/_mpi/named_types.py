"""The states of the predefined datatypes, and their typecodes."""

from functools import cache

import numpy as np

from plait import _core
from plait._mpi.exports import FOREIGN_ORDER
from plait._mpi.type_state import Recipe, Rows, Shape, TypeState, basic_shape, combine

_ARITHMETIC = ["sum", "prod", "max", "min"]
_LOGICAL = ["and", "or", "xor", "land", "lor", "lxor"]
_OPS = {
    **dict.fromkeys("iu", _ARITHMETIC + _LOGICAL),
    "f": _ARITHMETIC,
    "c": _ARITHMETIC[:2],
    "b": _ARITHMETIC[2:] + _LOGICAL,
}

# By NumPy's character for them. The first of each is the one that the character stands for.
_NAMES = {
    "?": "C_BOOL CXX_BOOL LOGICAL1",
    "b": "SIGNED_CHAR INT8_T INTEGER1",
    "h": "SHORT INT16_T INTEGER2 LOGICAL2",
    "i": "INT INT32_T INTEGER INTEGER4 LOGICAL LOGICAL4",
    "l": "LONG INT64_T AINT INTEGER8 LOGICAL8",
    "q": "LONG_LONG OFFSET COUNT",
    "B": "UNSIGNED_CHAR UINT8_T",
    "H": "UNSIGNED_SHORT UINT16_T",
    "I": "UNSIGNED UINT32_T",
    "L": "UNSIGNED_LONG UINT64_T",
    "Q": "UNSIGNED_LONG_LONG",
    "e": "FLOAT16_T REAL2",
    "f": "FLOAT FLOAT32_T REAL REAL4",
    "d": "DOUBLE FLOAT64_T DOUBLE_PRECISION REAL8",
    "g": "LONG_DOUBLE",
    "F": "C_FLOAT_COMPLEX C_COMPLEX CXX_FLOAT_COMPLEX COMPLEX COMPLEX8",
    "D": "C_DOUBLE_COMPLEX CXX_DOUBLE_COMPLEX DOUBLE_COMPLEX COMPLEX16",
    "G": "C_LONG_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX",
}
_PAIRS = ("SHORT", "INT", "LONG", "FLOAT", "DOUBLE", "LONG_DOUBLE")

NULL = TypeState(Shape(_core.TypeMap(0), 0, {}, 0), Recipe("named"), "MPI_DATATYPE_NULL")
NULL.is_null = True
STATES: dict[str, TypeState] = {}  # by name
BY_CODE: dict[str, TypeState] = {}


def _named(name: str, code: str, shape: Shape, element: str = "", kind: str = "") -> TypeState:
    state = TypeState(shape, Recipe("named"), f"MPI_{name}", code)
    state.is_committed = True
    if element:
        state.define_element(element, shape.size, "uint8" if kind == "b" else element, _OPS[kind])
    return state


def _add(name: str, code: str, shape: Shape, element: str = "", kind: str = "") -> None:
    STATES[name] = _named(name, code, shape, element, kind)
    BY_CODE.setdefault(code, STATES[name])


def _add_numbers(code: str, names: str) -> None:
    dtype = np.dtype(code)
    is_complex = dtype.kind == "c"
    basic = np.dtype(code.lower()).name if is_complex else dtype.name
    shape = basic_shape(basic, dtype.itemsize, 1 + is_complex)
    for name in names.split():
        _add(name, code, shape, dtype.name, dtype.kind)
    BY_CODE.setdefault(dtype.str[1:], BY_CODE[code])


def _add_pair(name: str) -> None:
    value, index = STATES[name], STATES["INT"]
    rows = [Rows([0], [1], 0, value), Rows([max(value.size, index.size)], [1], 0, index)]
    pair = STATES[f"{name}_INT"] = _named(f"{name}_INT", "", combine(rows, is_aligned=True))
    element = f"{next(iter(value.shape.basics))} and index"
    padded = _named(f"{name}_INT", "", basic_shape(element, pair.extent))
    padded.define_element(element, pair.extent, element, ["maxloc", "minloc"])
    pair.reduce_like(padded) if pair.size == pair.extent else pair.reduce_padded(padded)


for _code, _names in _NAMES.items():
    _add_numbers(_code, _names)
_add("BFLOAT16_T", "bfloat16", basic_shape("bfloat16", 2), "bfloat16", "f")
_add("BYTE", "B", basic_shape("byte", 1), "uint8", "u")
_add("PACKED", "B", basic_shape("byte", 1))
_add("CHAR", "S1", basic_shape("char", 1), "int8", "i")
_add("CHARACTER", "S1", basic_shape("char", 1))
_add("WCHAR", "U1", basic_shape("wchar", 4))
for _name in _PAIRS:
    _add_pair(_name)
BY_CODE |= {"p": STATES["AINT"], "n": BY_CODE["l"], "N": BY_CODE["L"], "P": BY_CODE["L"]}
BY_CODE |= dict.fromkeys(("c", "S", "s", "1s"), STATES["CHAR"])
BY_CODE |= dict.fromkeys(("U", "u", "w", "1w"), STATES["WCHAR"])
BY_CODE |= {f"Z{code}": BY_CODE[code.upper()] for code in "fdg"}


@cache
def datatype_for(code: str) -> TypeState:
    """For a typecode or a buffer's format. "raw", or "raw16" with a size, is for opaque items."""
    if code.startswith((FOREIGN_ORDER, "!")) and code[1:] not in ("b", "B", "i1", "u1"):
        raise BufferError(f"the format {code!r} has another byte order; allowed: this machine's")
    plain = code.lstrip("@=<>|!")
    if code.startswith("raw"):
        size = int(code[3:] or 1)
        return STATES["BYTE"] if size == 1 else _named("BYTE", "", basic_shape("byte", size))
    if plain not in BY_CODE:
        raise KeyError(f"no datatype has the typecode {code!r}; give one beside the buffer")
    return BY_CODE[plain]
