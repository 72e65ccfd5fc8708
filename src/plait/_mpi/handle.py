"""What MPI's objects have in common. A *handle* refers to a *state*, which its copies share."""

from typing import Any, ClassVar, Self, TypeVar

from plait._mpi.errors import MpiException, refusing

C_HANDLES = "handles for C and Fortran code"

# The names of the module's own handles, by the identities of their classes and states.
_constants: dict[tuple[type, int], tuple[str, "Handle"]] = {}


class Handle:
    """The base of Comm, Datatype and the others."""

    __slots__ = ("__weakref__", "_state")

    _state: Any
    _family: ClassVar[type["Handle"]]  # the class whose handles can be compared with this one's
    _null: ClassVar[Any] = None  # the state of the null handle
    _error_class: ClassVar[int]

    def __init_subclass__(cls, error_class: int | None = None, **more: Any) -> None:
        super().__init_subclass__(**more)
        if error_class is None:
            return
        cls._family, cls._error_class = cls, error_class
        for name in ("toint", "py2f"):
            setattr(cls, name, refusing(f"{cls.__name__}.{name}", C_HANDLES))
        for name in ("fromhandle", "fromint", "f2py"):
            setattr(cls, name, staticmethod(refusing(f"{cls.__name__}.{name}", C_HANDLES)))
        setattr(cls, "handle", property(refusing(f"{cls.__name__}.handle", C_HANDLES)))  # noqa: B010

    def __new__(cls, other: Any = None, /, **named: Any) -> Self:
        other = named.pop(cls._family.__name__.lower(), other)
        if named or not (other is None or isinstance(other, cls._family)):
            raise TypeError(f"{cls.__name__}() takes a {cls._family.__name__}, or nothing")
        self = object.__new__(cls)
        self._state = cls._null if other is None else other._state
        if self._state is not cls._null and not cls._can_hold(self._state):
            raise TypeError(f"it is not a handle that a {cls.__name__} can hold")
        return self

    @classmethod
    def _can_hold(cls, state: Any) -> bool:
        return True

    @classmethod
    def _of(cls, state: Any) -> Self:
        self = cls.__new__(cls)
        self._state = state
        return self

    def _live(self) -> Any:
        if self._state is self._null:
            name = self._family.__name__
            raise MpiException(self._error_class, f"the {name} is null, or has been freed")
        return self._state

    def _constant(self) -> tuple[str, "Handle"] | None:
        return _constants.get((self._family, id(self._state)))

    def _release(self) -> None:
        """Make it null, unless it is one of the module's own."""
        if (constant := self._constant()) is None or constant[1] is not self:
            self._state = self._null

    def _require_own(self) -> Any:
        """The state of a handle that may be freed."""
        state = self._live()
        if constant := self._constant():
            raise MpiException(self._error_class, f"{constant[0]} cannot be freed")
        return state

    def Free(self) -> None:
        self._require_own()
        self._state = self._null

    def free(self) -> None:
        """Call `Free`, unless it is null or predefined."""
        if self and self._constant() is None:
            self.Free()
        self._release()

    def __eq__(self, other: object) -> bool:
        return self._state is other._state if isinstance(other, self._family) else NotImplemented

    def __bool__(self) -> bool:
        return self._state is not self._null

    def __reduce__(self) -> str | tuple[Any, ...]:
        if constant := self._constant():
            name, handle = constant
            return name if handle is self else (type(self), (handle,))
        return self._reduce_own()

    def _reduce_own(self) -> tuple[Any, ...]:
        raise ValueError(f"a {self._family.__name__} that is not predefined cannot be pickled")

    def __repr__(self) -> str:
        constant = self._constant()
        return f"MPI.{constant[0]}" if constant else object.__repr__(self)


_H = TypeVar("_H", bound=Handle)


def constant(name: str, handle: _H) -> _H:
    _constants[handle._family, id(handle._state)] = name, handle
    return handle


def checked(name: str, value: object, kind: type[_H]) -> _H:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is of type {type(value).__name__}; allowed: MPI.{kind.__name__}")
    return value
