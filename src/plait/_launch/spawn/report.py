"""The report that a rank of `plait.spawn` leaves for its parent, in a file held in memory."""

import os
import pickle
import time
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle

from plait.errors import PeerLostError

SEAL = b"plait report end"


class Failure(NamedTuple):
    time: float
    lost_peer: bool  # It follows from another rank's failure.
    summary: str
    traceback: str
    pickled: bytes | None  # The exception, if it can travel.


def write_report(descriptor: int, failure: Failure | None, result: object = None) -> None:
    """A report is the result's pickle, then the failure's, the latter's length, and a seal.

    The seal comes last so that a rank that dies while writing leaves no valid report.
    """
    os.ftruncate(descriptor, 0)
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        cloudpickle.dump(result, file)
        ending = pickle.dumps(failure)
        file.write(ending + len(ending).to_bytes(8) + SEAL)


def read_failure(descriptor: int) -> tuple[bool, Failure | None]:
    """Whether there is a whole report, and the failure if it tells of one."""
    end = os.fstat(descriptor).st_size - 8 - len(SEAL)
    if end < 0 or os.pread(descriptor, len(SEAL), end + 8) != SEAL:
        return False, None
    length = int.from_bytes(os.pread(descriptor, 8, end))
    return True, pickle.loads(os.pread(descriptor, length, end - length))


def read_result(descriptor: int) -> Any:
    with os.fdopen(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        result = pickle.load(file)
    os.ftruncate(descriptor, 0)  # Large results are held twice for only one rank at a time.
    return result


def describe_failure(error: BaseException) -> Failure:
    now = time.monotonic()
    import traceback

    summary = "".join(traceback.format_exception_only(error)).strip()
    text = "".join(traceback.format_exception(error))
    if isinstance(error, SystemExit | KeyboardInterrupt):  # These must not end the parent too.
        rank = int(os.environ["RANK"])
        left = PeerLostError(f"rank {rank} left without a result: {error!r}", ranks=[rank])
        return Failure(now, follows_lost_peer(error), summary, text, pickle.dumps(left))
    return Failure(now, follows_lost_peer(error), summary, text, pickle_exception(error))


def follows_lost_peer(error: BaseException | None) -> bool:
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, PeerLostError):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


class Rebuilt:
    """A wrapper that pickles an exception so that its constructor is not called again."""

    def __init__(self, kind: type[BaseException], args: object, state: dict[str, Any]) -> None:
        self.parts = kind, args, state

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_exception, self.parts


def rebuild_exception(
    kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]
) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


def pickle_exception(error: BaseException) -> bytes | None:
    """The fullest form of an exception that comes back from a pickle with the same message.

    Plain pickling fails or garbles those whose constructor's arguments are not their `args`, and
    those that hold something like a lock.
    """
    kind = type(error)
    with suppress(Exception):
        message = str(error)
        for form in (error, Rebuilt(kind, error.args, vars(error)), Rebuilt(kind, (message,), {})):
            with suppress(Exception):
                pickled: bytes = cloudpickle.dumps(form)
                # A message may hold an object's address, which the copy does not share.
                if len(str(pickle.loads(pickled))) == len(message):
                    return pickled
    return None
