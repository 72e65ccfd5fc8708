"""Plait's errors as PyTorch programs catch them: each is also a RuntimeError, as Gloo's are."""

from functools import cache

import torch.distributed as dist

import plait


def translated(error: plait.PlaitError) -> plait.PlaitError:
    if isinstance(error, RuntimeError):
        return error
    both = _restore(type(error), str(error))
    vars(both).update(vars(error))
    return both.with_traceback(error.__traceback__)


def _restore(kind: type, message: str) -> plait.PlaitError:
    return _both(kind)(message)


@cache
def _both(kind: type) -> type[plait.PlaitError]:
    members = {
        "__module__": "plait",
        "__reduce__": lambda error: (_restore, (kind, str(error)), vars(error)),
    }
    return type(kind.__name__, (kind, dist.DistBackendError), members)
