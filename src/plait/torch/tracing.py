"""Keeps tracers from dropping a call. They see only what passes PyTorch's dispatcher."""

import sys
import traceback
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch.fx import _symbolic_trace

import plait
from plait.torch.release import HAS_PYTHON_BACKENDS

SYMBOLIC = "torch.fx.symbolic_trace"
ALLOWED = "allowed: a call outside the trace, or one of torch.distributed._functional_collectives"

Class = TypeVar("Class", bound=type)
Function = TypeVar("Function", bound=Callable[..., object])


def never_compile(function: Function) -> Function:
    """Makes torch.compile run a function, and all that it calls, as plain Python.

    `torch.compiler.disable` would import the compiler, which takes seconds, and slow every call.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(function.__code__, skip)
    return function


def never_compiled(cls: Class) -> Class:
    for member in vars(cls).values():
        if isinstance(member, FunctionType):
            never_compile(member)
    return cls


def require_untraced() -> None:
    """Before PyTorch 2.14, no tracer sees a call."""
    if not HAS_PYTHON_BACKENDS and _may_be_traced() and (tracer := _tracer()):
        raise plait.ArgumentError(
            f"the call is being traced by {tracer}, which cannot record it for the plait backend "
            f"before PyTorch 2.14; {ALLOWED}"
        )


def require_replayable(collective: str | None, arguments: Iterable[Any]) -> None:
    """A graph holds a call but not the wait for it, so a collective is recorded as blocking."""
    if not (_may_be_traced() and (tracer := _tracer())):
        return
    if collective is None or tracer == SYMBOLIC:
        raise plait.ArgumentError(
            f"the call is being traced by {tracer}, which would drop it or its wait; {ALLOWED}"
        )
    for options in arguments:
        if hasattr(options, "asyncOp"):
            options.asyncOp = False


def _may_be_traced() -> bool:
    """A quick test, which is true under every tracer and sometimes under none."""
    return bool(
        torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or _symbolic_trace.CURRENT_PATCHER
    )


def _tracer() -> str | None:
    """A tracer steps aside while an operator that it has recorded runs, and so is not found."""
    from torch.fx.experimental.proxy_tensor import PythonKeyTracer, get_proxy_mode

    if torch._C._is_tracing():
        return "torch.jit.trace"
    is_paused = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)
    if get_proxy_mode() is not None and not is_paused:
        return "make_fx or torch.export"
    if _symbolic_trace.CURRENT_PATCHER:  # It is set for all threads, and by make_fx too.
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code is _symbolic_trace.Tracer.trace.__code__:
                is_make_fx = isinstance(frame.f_locals["self"], PythonKeyTracer)
                return None if is_make_fx else SYMBOLIC
    return None
