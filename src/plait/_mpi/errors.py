"""MPI.Exception, and Plait's errors as such."""

import re
from collections.abc import Callable
from functools import total_ordering
from operator import index
from typing import Any, NoReturn

from plait import errors
from plait._mpi import error_classes
from plait._mpi.error_classes import (
    ERR_ARG,
    ERR_LASTCODE,
    ERR_NOT_SAME,
    ERR_OTHER,
    ERR_PROC_FAILED,
    ERR_REVOKED,
    ERR_UNKNOWN,
    ERR_UNSUPPORTED_OPERATION,
    SUCCESS,
)

_NAMES = {code: f"MPI_{name}" for name, code in vars(error_classes).items() if name.isupper()}
_ABORT = re.compile(r"rank \d+ aborts the job with code (\d+)")

# Those that the program has added.
_classes: dict[int, int] = {}
_strings: dict[int, str] = {}


@total_ordering
class MpiException(RuntimeError):
    """An error of MPI's. It compares equal to its code."""

    def __init__(self, ierr: int = SUCCESS, /, *detail: str) -> None:
        self._code, self._detail = index(ierr), "".join(detail)
        if self._code < 0:
            self._code = ERR_UNKNOWN
        self.args = (self._code,)

    def Get_error_code(self) -> int:
        return self._code

    def Get_error_class(self) -> int:
        return _classes.get(self._code, self._code if self._code in _NAMES else ERR_UNKNOWN)

    def Get_error_string(self) -> str:
        general = _NAMES.get(self._code) or _strings.get(self._code, "")
        return f"{general}: {self._detail}" if self._detail else general

    error_code = property(Get_error_code)
    error_class = property(Get_error_class)
    error_string = property(Get_error_string)

    def __str__(self) -> str:
        return self.Get_error_string()

    def __repr__(self) -> str:
        return f"MPI.Exception({self._code})"

    def __int__(self) -> int:
        return self._code

    def __bool__(self) -> bool:
        return self._code != SUCCESS

    def __hash__(self) -> int:
        return hash(self._code)

    def __eq__(self, other: object) -> bool:
        return bool(other == self._code)

    def __lt__(self, other: Any) -> bool:
        return bool(other > self._code)


class MismatchError(MpiException, errors.MismatchError):
    """Ranks made calls that do not fit together."""


class PeerLostError(MpiException, errors.PeerLostError):
    """A rank that this one needs has died, or has finalized."""


class StallError(MpiException, errors.StallError):
    """The ranks are in a deadlock, or the user's timeout has passed."""


class BadBufferError(MpiException, ValueError):
    """A buffer is too small for its count, or overlaps another."""


class UnsupportedError(MpiException, NotImplementedError):
    """The feature needs a real MPI."""


_KINDS: dict[type, tuple[type[MpiException], int]] = {
    errors.MismatchError: (MismatchError, ERR_NOT_SAME),
    errors.PeerLostError: (PeerLostError, ERR_PROC_FAILED),
    errors.StallError: (StallError, ERR_OTHER),
    errors.ArgumentError: (MpiException, ERR_ARG),
}


def translated(error: errors.PlaitError) -> MpiException:
    if isinstance(error, MpiException):
        return error
    kind, code = _KINDS.get(type(error), (MpiException, ERR_OTHER))
    if kind is PeerLostError and not error.ranks:  # nobody is lost
        code = ERR_REVOKED
    result = kind(code, str(error))
    vars(result).update(ranks=error.ranks, call=error.call)
    return result


def abort_notice(rank: int, code: int, cause: str) -> str:
    """`plait run` reads this, too; see _launch/root_cause.py."""
    return f"rank {rank} aborts the job with code {code}: it {cause}"


def abort_code(error: BaseException) -> int | None:
    """The exit status that a peer's abort asks for, if that is the cause of this error."""
    found = isinstance(error, errors.PeerLostError) and _ABORT.search(str(error))
    return int(found[1]) if found else None


def unsupported(name: str, feature: str) -> UnsupportedError:
    text = f"{name} needs a real MPI: Plait does not implement {feature}"
    return UnsupportedError(ERR_UNSUPPORTED_OPERATION, text)


def refusing(name: str, feature: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise unsupported(name, feature)

    refuse.__name__, refuse.__doc__ = name.rpartition(".")[2], f"{name} needs a real MPI."
    return refuse


def last_used_code() -> int:
    return max([ERR_LASTCODE, *_classes])


def Get_error_class(errorcode: int) -> int:
    return _known(errorcode).error_class  # type: ignore[no-any-return]


def Get_error_string(errorcode: int) -> str:
    return str(_known(errorcode))


def Add_error_class() -> int:
    code = last_used_code() + 1
    _classes[code] = code
    return code


def Add_error_code(errorclass: int) -> int:
    code = last_used_code() + 1
    _classes[code] = int(_known(errorclass))
    return code


def Add_error_string(errorcode: int, string: str) -> None:
    _strings[_added(errorcode)] = string


def Remove_error_class(errorclass: int) -> None:
    if list(_classes.values()).count(errorclass) > 1:
        raise MpiException(ERR_ARG, f"the error class {errorclass} still has codes")
    Remove_error_code(errorclass)


def Remove_error_code(errorcode: int) -> None:
    if _added(errorcode) in _strings:
        raise MpiException(ERR_ARG, f"the error code {errorcode} still has a string")
    del _classes[errorcode]


def Remove_error_string(errorcode: int) -> None:
    _strings.pop(_added(errorcode), None)


def _known(code: int) -> MpiException:
    if code not in _NAMES and code not in _classes:
        raise MpiException(ERR_ARG, f"{code} is no error code")
    return MpiException(code)


def _added(code: int) -> int:
    if code not in _classes:
        raise MpiException(ERR_ARG, f"{code} is no error code that the program has added")
    return code
