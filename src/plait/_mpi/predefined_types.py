"""The handles of the predefined datatypes."""

from plait._mpi import named_types as _named_types
from plait._mpi.datatype import Datatype as _Datatype
from plait._mpi.handle import constant as _constant


def _named(name: str) -> _Datatype:
    return _constant(name, _Datatype._of(_named_types.STATES[name]))


DATATYPE_NULL = _constant("DATATYPE_NULL", _Datatype())
BYTE = _named("BYTE")
PACKED = _named("PACKED")
CHAR = _named("CHAR")
WCHAR = _named("WCHAR")
SIGNED_CHAR = _named("SIGNED_CHAR")
SHORT = _named("SHORT")
INT = _named("INT")
LONG = _named("LONG")
LONG_LONG = _named("LONG_LONG")
UNSIGNED_CHAR = _named("UNSIGNED_CHAR")
UNSIGNED_SHORT = _named("UNSIGNED_SHORT")
UNSIGNED = _named("UNSIGNED")
UNSIGNED_LONG = _named("UNSIGNED_LONG")
UNSIGNED_LONG_LONG = _named("UNSIGNED_LONG_LONG")
AINT = _named("AINT")
OFFSET = _named("OFFSET")
COUNT = _named("COUNT")
C_BOOL = _named("C_BOOL")
CXX_BOOL = _named("CXX_BOOL")
FLOAT = _named("FLOAT")
DOUBLE = _named("DOUBLE")
LONG_DOUBLE = _named("LONG_DOUBLE")
INT8_T = _named("INT8_T")
INT16_T = _named("INT16_T")
INT32_T = _named("INT32_T")
INT64_T = _named("INT64_T")
UINT8_T = _named("UINT8_T")
UINT16_T = _named("UINT16_T")
UINT32_T = _named("UINT32_T")
UINT64_T = _named("UINT64_T")
FLOAT16_T = _named("FLOAT16_T")
FLOAT32_T = _named("FLOAT32_T")
FLOAT64_T = _named("FLOAT64_T")
BFLOAT16_T = _named("BFLOAT16_T")
C_COMPLEX = _named("C_COMPLEX")
C_FLOAT_COMPLEX = _named("C_FLOAT_COMPLEX")
C_DOUBLE_COMPLEX = _named("C_DOUBLE_COMPLEX")
C_LONG_DOUBLE_COMPLEX = _named("C_LONG_DOUBLE_COMPLEX")
CXX_FLOAT_COMPLEX = _named("CXX_FLOAT_COMPLEX")
CXX_DOUBLE_COMPLEX = _named("CXX_DOUBLE_COMPLEX")
CXX_LONG_DOUBLE_COMPLEX = _named("CXX_LONG_DOUBLE_COMPLEX")
SHORT_INT = _named("SHORT_INT")
INT_INT = _named("INT_INT")
LONG_INT = _named("LONG_INT")
FLOAT_INT = _named("FLOAT_INT")
DOUBLE_INT = _named("DOUBLE_INT")
LONG_DOUBLE_INT = _named("LONG_DOUBLE_INT")
CHARACTER = _named("CHARACTER")
LOGICAL = _named("LOGICAL")
INTEGER = _named("INTEGER")
REAL = _named("REAL")
DOUBLE_PRECISION = _named("DOUBLE_PRECISION")
COMPLEX = _named("COMPLEX")
DOUBLE_COMPLEX = _named("DOUBLE_COMPLEX")
LOGICAL1 = _named("LOGICAL1")
LOGICAL2 = _named("LOGICAL2")
LOGICAL4 = _named("LOGICAL4")
LOGICAL8 = _named("LOGICAL8")
INTEGER1 = _named("INTEGER1")
INTEGER2 = _named("INTEGER2")
INTEGER4 = _named("INTEGER4")
INTEGER8 = _named("INTEGER8")
REAL2 = _named("REAL2")
REAL4 = _named("REAL4")
REAL8 = _named("REAL8")
COMPLEX8 = _named("COMPLEX8")
COMPLEX16 = _named("COMPLEX16")

# This machine has no such types.
LOGICAL16 = INTEGER16 = REAL16 = COMPLEX4 = COMPLEX32 = DATATYPE_NULL

TWOINT, UNSIGNED_INT, BOOL = INT_INT, UNSIGNED, C_BOOL
SIGNED_SHORT, SIGNED_INT, SIGNED_LONG, SIGNED_LONG_LONG = SHORT, INT, LONG, LONG_LONG
SINT8_T, SINT16_T, SINT32_T, SINT64_T = INT8_T, INT16_T, INT32_T, INT64_T
F_BOOL, F_INT, F_FLOAT, F_DOUBLE = LOGICAL, INTEGER, REAL, DOUBLE_PRECISION
F_COMPLEX, F_FLOAT_COMPLEX, F_DOUBLE_COMPLEX = COMPLEX, COMPLEX, DOUBLE_COMPLEX
