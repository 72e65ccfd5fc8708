"""The attributes and names that communicators, datatypes and windows can be given."""

from collections.abc import Callable
from itertools import count
from operator import index
from typing import Any, NamedTuple

from plait._mpi.constants import KEYVAL_INVALID, MAX_OBJECT_NAME
from plait._mpi.error_classes import ERR_KEYVAL, ERR_OTHER
from plait._mpi.errors import MpiException
from plait._mpi.handle import Handle


class Keyval(NamedTuple):
    family: type
    copy: Callable[[Any, int, Any], Any] | bool | None
    delete: Callable[[Any, int, Any], None] | None
    holds_integers: bool


_keyvals: dict[int, Keyval] = {}
_numbers = count(64)  # above the predefined ones


class Attributed(Handle):
    """A handle whose state has a `name`, and `attributes` by keyval, each with its Keyval."""

    __slots__ = ()

    @classmethod
    def Create_keyval(
        cls,
        copy_fn: Callable[[Any, int, Any], Any] | bool | None = None,
        delete_fn: Callable[[Any, int, Any], None] | None = None,
        nopython: bool = False,
    ) -> int:
        _keyvals[number := next(_numbers)] = Keyval(cls._family, copy_fn, delete_fn, nopython)
        return number

    @classmethod
    def Free_keyval(cls, keyval: int) -> int:
        cls._keyval(keyval)
        del _keyvals[keyval]
        return KEYVAL_INVALID

    def Get_attr(self, keyval: int) -> Any:
        if found := self._live().attributes.get(keyval):
            return found[1]
        if keyval not in _keyvals and keyval in (predefined := self._predefined_attributes()):
            return predefined[keyval]
        self._keyval(keyval)
        return None

    def Set_attr(self, keyval: int, attrval: Any) -> None:
        rules = self._keyval(keyval)
        value = index(attrval) if rules.holds_integers else attrval
        self.Delete_attr(keyval)
        self._state.attributes[keyval] = rules, value

    def Delete_attr(self, keyval: int) -> None:
        attributes = self._live().attributes
        if keyval not in attributes:
            self._keyval(keyval)
            return
        rules, value = attributes[keyval]
        try:
            if rules.delete:
                self._call(rules.delete, keyval, value)
        finally:
            attributes.pop(keyval, None)

    def Get_name(self) -> str:
        return self._state.name  # type: ignore[no-any-return]

    def Set_name(self, name: str) -> None:
        self._live().name = name[: MAX_OBJECT_NAME - 1]

    name = property(Get_name, Set_name)

    def _predefined_attributes(self) -> dict[int, Any]:
        return {}

    @classmethod
    def _keyval(cls, keyval: int) -> Keyval:
        rules = _keyvals.get(index(keyval))
        if rules is None or rules.family is not cls._family:
            raise MpiException(ERR_KEYVAL, f"{keyval} is no keyval for a {cls._family.__name__}")
        return rules

    def _copied_attributes(self) -> dict[int, tuple[Keyval, Any]]:
        """Those of a duplicate."""
        copies = {}
        for keyval, (rules, value) in list(self._state.attributes.items()):
            copy = self._call(rules.copy, keyval, value) if callable(rules.copy) else value
            if rules.copy and copy is not NotImplemented:
                copies[keyval] = rules, copy
        return copies

    def _delete_attributes(self) -> None:
        while attributes := self._state.attributes:
            self.Delete_attr(next(reversed(attributes)))

    def _call(self, function: Callable[[Any, int, Any], Any], keyval: int, value: Any) -> Any:
        try:
            return function(self._of(self._state), keyval, value)
        except MpiException:
            raise
        except Exception as error:
            raise MpiException(ERR_OTHER, f"an attribute's callback raised {error!r}") from error
