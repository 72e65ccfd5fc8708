"""MPI.Info."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, Self

from plait._mpi.constants import MAX_INFO_KEY, MAX_INFO_VAL
from plait._mpi.error_classes import ERR_ARG, ERR_INFO, ERR_INFO_KEY, ERR_INFO_NOKEY, ERR_INFO_VALUE
from plait._mpi.errors import MpiException
from plait._mpi.handle import Handle, constant


class Info(Handle, error_class=ERR_INFO):
    """Hints, as strings by key. Plait keeps them, and acts on none but `Split_type`'s."""

    __slots__ = ()

    @classmethod
    def Create(cls, items: Any = None) -> Self:
        info = cls._of({})
        info.update(items or ())
        return info

    @classmethod
    def Create_env(cls, args: Sequence[str] | None = None) -> Self:
        given = (
            zip(("command", "argv"), (*args[:1], " ".join(args[1:])), strict=False) if args else ()
        )
        return cls.Create({**INFO_ENV, **{key: text[:MAX_INFO_VAL] for key, text in given}})

    def Dup(self) -> Self:
        return self._of(dict(self._live()))

    def Get(self, key: str) -> str | None:
        return self._live().get(_key(key))  # type: ignore[no-any-return]

    def Set(self, key: str, value: str) -> None:
        if len(_text(value)) > MAX_INFO_VAL:
            raise MpiException(ERR_INFO_VALUE, f"a value may have {MAX_INFO_VAL} characters")
        self._live()[_key(key)] = _text(value)

    def Delete(self, key: str) -> None:
        if self._live().pop(_key(key), None) is None:
            raise MpiException(ERR_INFO_NOKEY, f"the Info has no key {key!r}")

    def Get_nkeys(self) -> int:
        return len(self._live())

    def Get_nthkey(self, n: int) -> str:
        if not 0 <= n < self.Get_nkeys():
            raise MpiException(ERR_ARG, f"n is {n}, and the Info has {len(self)} keys")
        return self.keys()[n]

    # As a mapping, in which the null Info is empty and cannot be changed.

    def keys(self) -> list[str]:
        return list(self._state or ())

    def values(self) -> list[str]:
        return [self[key] for key in self]

    def items(self) -> list[tuple[str, str]]:
        return [(key, self[key]) for key in self]

    def get(self, key: str, default: str | None = None) -> str | None:
        return (self._state or {}).get(key, default)

    def update(self, items: Any = (), **more: str) -> None:
        if not self:
            raise KeyError("INFO_NULL cannot be changed")
        for key, value in dict(items, **more).items():
            self.Set(key, value)

    def pop(self, key: str, *default: str) -> str:
        return (self._state or {}).pop(key, *default)  # type: ignore[no-any-return]

    def popitem(self) -> tuple[str, str]:
        return (self._state or {}).popitem()

    def copy(self) -> Self:
        return self.Dup() if self else self._of(None)

    def clear(self) -> None:
        (self._state or {}).clear()

    def __len__(self) -> int:
        return len(self._state or ())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return key in (self._state or ())

    def __getitem__(self, key: str) -> str:
        return (self._state or {})[key]  # type: ignore[no-any-return]

    def __setitem__(self, key: str, value: str) -> None:
        self.update({key: value})

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def _reduce_own(self) -> tuple[Any, ...]:
        return type(self).Create, (self.items(),)


def _text(given: str | bytes) -> str:
    if not isinstance(given, str | bytes):
        raise TypeError(f"an Info holds strings, and not {given!r}")
    return given.decode() if isinstance(given, bytes) else given


def _key(given: str) -> str:
    if not 0 < len(_text(given)) <= MAX_INFO_KEY:
        raise MpiException(ERR_INFO_KEY, f"a key has 1 to {MAX_INFO_KEY} characters")
    return _text(given)


INFO_NULL = constant("INFO_NULL", Info())
INFO_ENV = constant("INFO_ENV", Info.Create({"command": sys.executable[:MAX_INFO_VAL]}))
