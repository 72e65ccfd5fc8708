"""MPI.Datatype."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from operator import index
from typing import Any, Self

import numpy as np

from plait import _core
from plait._mpi import constants, named_types, type_constructors
from plait._mpi.attributes import Attributed
from plait._mpi.constants import ORDER_C
from plait._mpi.error_classes import ERR_ARG, ERR_TRUNCATE, ERR_TYPE
from plait._mpi.errors import MpiException, refusing
from plait._mpi.handle import checked
from plait._mpi.memory import buffer
from plait._mpi.type_state import Recipe, Shape, TypeState

Numbers = Sequence[int]

_TYPE_CLASSES = {
    getattr(constants, f"TYPECLASS_{name}"): name
    for name in ("INTEGER", "REAL", "COMPLEX", "LOGICAL")
}
MOST_REMEMBERED_ITEMS = 64
_EXTERNAL = "the external32 representation"


class Datatype(Attributed, error_class=ERR_TYPE):
    """A description of the data in a buffer."""

    __slots__ = ()
    _null = named_types.NULL
    _state: TypeState

    def Get_size(self) -> int:
        return self._type().size

    def Get_extent(self) -> tuple[int, int]:
        """The lower bound, and the extent."""
        lb, ub = self._type().shape.bounds
        return lb, ub - lb

    def Get_true_extent(self) -> tuple[int, int]:
        lb, ub = self._type().shape.true_bounds
        return lb, ub - lb

    size = property(Get_size)
    lb = property(lambda self: self.Get_extent()[0])
    extent = property(lambda self: self.Get_extent()[1])
    ub = property(lambda self: sum(self.Get_extent()))
    true_lb = property(lambda self: self.Get_true_extent()[0])
    true_extent = property(lambda self: self.Get_true_extent()[1])
    true_ub = property(lambda self: sum(self.Get_true_extent()))

    def Dup(self) -> Self:
        copy = self._derive("dup")
        state = copy._state
        state.is_committed, state.code = self._state.is_committed, self._state.code
        state.attributes = self._copied_attributes()
        return copy

    Create_dup = Dup

    def Create_contiguous(self, count: int) -> Self:
        return self._derive("contiguous", count=count)

    def Create_vector(self, count: int, blocklength: int, stride: int) -> Self:
        return self._derive("vector", count=count, blocklength=blocklength, stride=stride)

    def Create_hvector(self, count: int, blocklength: int, stride: int) -> Self:
        return self._derive("hvector", count=count, blocklength=blocklength, stride=stride)

    def Create_indexed(self, blocklengths: Numbers, displacements: Numbers) -> Self:
        return self._derive("indexed", blocklengths=blocklengths, displacements=displacements)

    def Create_hindexed(self, blocklengths: Numbers, displacements: Numbers) -> Self:
        return self._derive("hindexed", blocklengths=blocklengths, displacements=displacements)

    def Create_indexed_block(self, blocklength: int, displacements: Numbers) -> Self:
        return self._derive("indexed_block", blocklength=blocklength, displacements=displacements)

    def Create_hindexed_block(self, blocklength: int, displacements: Numbers) -> Self:
        return self._derive("hindexed_block", blocklength=blocklength, displacements=displacements)

    @classmethod
    def Create_struct(
        cls, blocklengths: Numbers, displacements: Numbers, datatypes: Iterable["Datatype"]
    ) -> Self:
        arguments = _plain(blocklengths=blocklengths, displacements=displacements)
        arguments["datatypes"] = [checked("a type", each, Datatype)._type() for each in datatypes]
        return cls._of(_built(Recipe("struct", None, arguments)))

    def Create_subarray(
        self, sizes: Numbers, subsizes: Numbers, starts: Numbers, order: int = ORDER_C
    ) -> Self:
        return self._derive("subarray", sizes=sizes, subsizes=subsizes, starts=starts, order=order)

    def Create_darray(
        self,
        size: int,
        rank: int,
        gsizes: Numbers,
        distribs: Numbers,
        dargs: Numbers,
        psizes: Numbers,
        order: int = ORDER_C,
    ) -> Self:
        axes = {"gsizes": gsizes, "distribs": distribs, "dargs": dargs, "psizes": psizes}
        return self._derive("darray", size=size, rank=rank, **axes, order=order)

    def Create_resized(self, lb: int, extent: int) -> Self:
        return self._derive("resized", lb=lb, extent=extent)

    Resized = Create_resized

    @classmethod
    def Create_f90_integer(cls, r: int) -> Self:
        return cls._of(_fortran_type("integer", r=index(r)))

    @classmethod
    def Create_f90_real(cls, p: int, r: int) -> Self:
        return cls._of(_fortran_type("real", p=index(p), r=index(r)))

    @classmethod
    def Create_f90_complex(cls, p: int, r: int) -> Self:
        return cls._of(_fortran_type("complex", p=index(p), r=index(r)))

    @classmethod
    def Get_value_index(cls, value: "Datatype", index: "Datatype") -> Self:
        """The pair for MAXLOC and MINLOC, or DATATYPE_NULL if there is none."""
        names = (each._type().name.removeprefix("MPI_") for each in (value, index))
        return cls._of(named_types.STATES.get("_".join(names), cls._null))

    @classmethod
    def Match_size(cls, typeclass: int, size: int) -> Self:
        name = f"{_TYPE_CLASSES.get(typeclass)}{size}"
        if name not in named_types.STATES:
            raise MpiException(ERR_ARG, f"type class {typeclass} has no type of {size} bytes")
        return cls._of(named_types.STATES[name])

    def Commit(self) -> Self:
        self._type().is_committed = True
        return self

    def Free(self) -> None:
        self._require_own()
        self._delete_attributes()
        self._state = self._null

    def Get_envelope(self) -> tuple[int, int, int, int, int]:
        integers, addresses, types = _contents(self._type().recipe)
        return len(integers), len(addresses), 0, len(types), self.combiner

    def Get_contents(self) -> tuple[list[int], list[int], list[int], list["Datatype"]]:
        if self.is_named:
            raise MpiException(ERR_TYPE, "a named datatype has no contents")
        integers, addresses, types = _contents(self._type().recipe)
        return integers, addresses, [], list(map(_copy_of, types))

    def decode(self) -> tuple["Datatype", str, dict[str, Any]]:
        """The base type, the combiner's name, and the arguments that make this type again."""
        combiner, base, given = self._type().recipe
        if combiner == "named":
            return self, "NAMED", {}
        arguments = {name: list(it) if isinstance(it, list) else it for name, it in given.items()}
        if combiner == "struct":
            arguments["datatypes"] = list(map(_copy_of, given["datatypes"]))
        return _copy_of(base or self._null), combiner.upper(), arguments

    @property
    def combiner(self) -> int:
        return getattr(constants, f"COMBINER_{self._type().recipe.combiner.upper()}")  # type: ignore[no-any-return]

    envelope = property(Get_envelope)
    contents = property(Get_contents)
    is_named = property(lambda self: self._state.recipe.combiner == "named")
    is_predefined = property(lambda self: self._state.recipe.combiner.startswith(("named", "f90")))

    def Pack(self, inbuf: Any, outbuf: Any, position: int, comm: Any) -> int:
        packed = _core.mpi_pack([buffer(inbuf), self])
        _room(outbuf, position, len(packed))[:] = packed
        return index(position) + len(packed)

    def Unpack(self, inbuf: Any, position: int, outbuf: Any, comm: Any) -> int:
        spec = [buffer(outbuf), self]
        nbytes = _core.mpi_read(spec, True)[1] * self.size
        _core.mpi_unpack(_room(inbuf, position, nbytes), spec)
        return index(position) + int(nbytes)

    def Pack_size(self, count: int, comm: Any) -> int:
        return index(count) * self.Get_size()

    Pack_external = refusing("Datatype.Pack_external", _EXTERNAL)
    Unpack_external = refusing("Datatype.Unpack_external", _EXTERNAL)
    Pack_external_size = refusing("Datatype.Pack_external_size", _EXTERNAL)

    def tocode(self) -> str:
        if not self._state.code:
            raise ValueError(f"{self._state} has no typecode")
        return self._state.code

    @classmethod
    def fromcode(cls, code: str) -> Self:
        if code not in named_types.BY_CODE:
            raise ValueError(f"no datatype has the typecode {code!r}")
        return cls._of(named_types.BY_CODE[code])

    @property
    def typestr(self) -> str:
        """As NumPy's `dtype.str`, without the byte order."""
        code = self._state.code
        if len(code) in (1, 2):
            return np.dtype(code).str[1:]
        return f"V{self.extent}" if self else ""

    @property
    def typechar(self) -> str:
        code = self._state.code
        return code[0] if len(code) in (1, 2) else "V" if self else ""

    def _type(self) -> TypeState:
        return self._live()  # type: ignore[no-any-return]

    def _derive(self, combiner: str, **arguments: Any) -> Self:
        return self._of(_built(Recipe(combiner, self._type(), _plain(**arguments))))

    def _reduce_own(self) -> tuple[Any, ...]:
        return rebuild, (type(self), *self.decode(), self._state.is_committed)


def rebuild(
    kind: type[Datatype], base: Datatype, combiner: str, arguments: dict[str, Any], commits: bool
) -> Datatype:
    made = kind(getattr(base, f"Create_{combiner.lower()}")(**arguments))
    return made.Commit() if commits else made


def _plain(**arguments: Any) -> dict[str, Any]:
    """Python's own integers, and lists of them that the caller cannot change."""
    plain = {}
    for name, value in arguments.items():
        is_list = name.endswith("s")
        plain[name] = list(map(index, value)) if is_list else index(value)
    return plain


def _built(recipe: Recipe) -> TypeState:
    combiner, base, arguments = recipe
    values = [tuple(it) if isinstance(it, list) else it for it in arguments.values()]
    is_long = any(isinstance(it, tuple) and len(it) > MOST_REMEMBERED_ITEMS for it in values)
    return TypeState((_shape.__wrapped__ if is_long else _shape)(combiner, base, *values), recipe)


@lru_cache(maxsize=256)  # Programs make the same types again at every step.
def _shape(combiner: str, base: TypeState | None, *values: Any) -> Shape:
    return getattr(type_constructors, combiner)(base, *values)  # type: ignore[no-any-return]


def _contents(recipe: Recipe) -> tuple[list[int], list[int], list[TypeState]]:
    """A constructor's integers, addresses and datatypes, in the order of MPI_Type_get_contents."""
    combiner, base, given = recipe
    arguments = dict(given)
    types = arguments.pop("datatypes", [] if base is None else [base])
    in_bytes = combiner in ("hvector", "hindexed", "hindexed_block", "struct", "resized")
    lists = [value for value in arguments.values() if isinstance(value, list)]
    integers, addresses = list[int](), list[int]()
    for name, value in arguments.items():
        is_address = in_bytes and name in ("stride", "displacements", "lb", "extent")
        (addresses if is_address else integers).extend(
            value if isinstance(value, list) else [value]
        )
    if lists:
        integers.insert(2 if combiner == "darray" else 0, len(lists[0]))
    return integers, addresses, types


def _copy_of(state: TypeState) -> Datatype:
    """A handle that the program may free."""
    if Datatype._of(state).is_predefined:
        return Datatype._of(state)
    copy = TypeState(state.shape, state.recipe, code=state.code)
    copy.is_committed = state.is_committed
    return Datatype._of(copy)


@cache
def _fortran_type(kind: str, **wanted: int) -> TypeState:
    """The smallest type with `p` decimal digits and a decimal exponent of up to `r`."""
    for code in {"integer": "bhil", "real": "fdg", "complex": "FDG"}[kind]:
        if kind == "integer":
            digits, exponent = 0, len(str(np.iinfo(code).max)) - 1
        else:
            limits = np.finfo(np.dtype(code))
            digits, exponent = limits.precision, int(-np.log10(limits.tiny))
        if wanted.get("p", 0) <= digits and wanted["r"] <= exponent:
            shape = type_constructors.dup(named_types.BY_CODE[code])
            state = TypeState(shape, Recipe(f"f90_{kind}", None, wanted), code=code)
            state.is_committed = True
            return state
    raise MpiException(ERR_ARG, f"no {kind} type has {wanted}")


def _room(memory: Any, position: int, nbytes: int) -> buffer:
    whole = buffer(memory)
    if not 0 <= position <= len(whole) - nbytes:
        raise MpiException(
            ERR_TRUNCATE,
            f"{nbytes} bytes from position {position} on leave a buffer of {len(whole)}",
        )
    return whole[position : position + nbytes]  # type: ignore[no-any-return]
