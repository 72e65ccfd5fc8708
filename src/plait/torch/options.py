"""The options of a call: PyTorch's option objects, or the plain arguments of its shorter forms."""

from datetime import timedelta
from typing import Any, NamedTuple

import torch.distributed as dist

SUM = dist.ReduceOp.SUM
NO_TIMEOUT = dist.AllreduceOptions().timeout


class Options(NamedTuple):
    op: Any = SUM
    root: int = 0
    seconds: float | None = None  # in place of the group's timeout
    blocking: bool = False


def read_options(
    opts: Any, op: Any = SUM, *, root: int = 0, timeout: timedelta | None = None
) -> Options:
    blocking = False
    if hasattr(opts, "timeout"):
        op, root = getattr(opts, "reduceOp", op), getattr(opts, "rootRank", root)
        timeout, blocking = opts.timeout, not getattr(opts, "asyncOp", True)
    elif isinstance(opts, timedelta):
        timeout = opts
    elif isinstance(opts, int):
        root = opts
    elif opts is not None:
        op = opts
    seconds = timeout.total_seconds() if timeout else 0
    return Options(op, root, seconds if seconds > 0 else None, blocking)
