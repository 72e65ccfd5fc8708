"""The start and the end of MPI, and what it tells of itself."""

import atexit
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType

import plait
from plait import _core
from plait._mpi import abort, constants, state, support
from plait._mpi.constants import THREAD_MULTIPLE, THREAD_SINGLE
from plait._mpi.errhandler import ERRORS_ABORT, ERRORS_RETURN
from plait._mpi.error_classes import ERR_OTHER
from plait._mpi.errors import MpiException
from plait._mpi.intracomm import COMM_SELF, COMM_WORLD
from plait._mpi.options import option
from plait._mpi.state import SELF, WORLD
from plait._runtime.endpoint import Endpoint
from plait._runtime.startup import init
from plait.errors import PeerLostError, PlaitError

# After an uncaught exception, a rank's exit handlers and threads get this long.
EXIT_SECONDS = 5.0
INTERRUPTED = 130


@dataclass
class _Job:
    pid: int = 0  # of the process that has initialized MPI
    main_thread: int = 0
    thread_level: int = THREAD_SINGLE
    is_finalized: bool = False
    abort_status: int = 0  # that `python -m mpi4py` asks for


_job = _Job()


def on_import() -> None:
    _core.set_mpi_support(support)
    if option("initialize"):
        level = option("thread_level") if option("threads") else "single"
        Init_thread(getattr(constants, f"THREAD_{level.upper()}"))


def Init() -> None:
    Init_thread(THREAD_SINGLE)


def Init_thread(required: int = THREAD_MULTIPLE) -> int:
    """Plait is safe at every level, and so provides the one that is asked for."""
    if _job.pid:
        raise MpiException(ERR_OTHER, "MPI can be initialized only once")
    try:
        world = init()
    except PlaitError as error:
        raise WORLD.handled(error) from None
    _job.pid, _job.main_thread, _job.thread_level = os.getpid(), threading.get_ident(), required
    handler = ERRORS_RETURN if option("errors") == "exception" else ERRORS_ABORT
    WORLD.open(world).errhandler = handler._state
    SELF.open(state.communicator_of([world.rank])).errhandler = handler._state
    WORLD.closed_because = SELF.closed_because = ERR_OTHER, "MPI has been finalized"
    atexit.register(_at_exit, option("finalize") is not False)
    if world.size > 1:
        abort.watch(world)
        _abort_on_uncaught_exception()
    return required


def Finalize() -> None:
    """Finish what the peers need, and wait until all of them have come here."""
    world = WORLD.communicator
    for comm in (COMM_SELF, COMM_WORLD):
        comm._delete_attributes()
    _job.is_finalized = True
    communicators = sorted(abort.communicators, key=lambda each: each is world)
    for each in list(state.open_states):
        each.close()
    for step, chosen in (
        (Endpoint.flush, communicators),
        (Endpoint.announce_closing, communicators),
        (Endpoint.await_closing_peers, [world, *state.recovery.successors]),
        (Endpoint.close, communicators),
    ):
        for communicator in chosen:
            try:
                step(communicator._endpoint)
            except PlaitError as error:
                abort.follow(error)
                # A program that deals with lost ranks has not failed because of one.
                if not (state.recovery.has_begun and isinstance(error, PeerLostError)):
                    raise WORLD.handled(error) from None


def _at_exit(finalizes: bool) -> None:
    if _job.pid != os.getpid() or _job.is_finalized:
        return None
    if _job.abort_status:
        COMM_WORLD.Abort(_job.abort_status)
    # The program may have replaced the hook below.
    if (error := vars(sys).get("last_value")) and _is_fatal() and WORLD.size > 1:
        return _fail(error)
    try:
        if finalizes:
            Finalize()
    except MpiException as failure:
        # No exception can change the exit status any more.
        print(f"plait: at exit, {type(failure).__name__}: {failure}", file=sys.stderr)
        abort.exit_now(1)
    return None


def _is_fatal() -> bool:
    """Whether an exception has ended the program. pytest, for one, only sets `sys.last_value`."""
    traceback = vars(sys).get("last_traceback")
    is_interactive = sys.flags.inspect or hasattr(sys, "ps1")
    return bool(traceback) and traceback.tb_frame.f_back is None and not is_interactive  # type: ignore[union-attr]


def _abort_on_uncaught_exception() -> None:
    show = sys.excepthook

    def hook(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        show(kind, error, traceback)
        if _job.pid == os.getpid() and error is vars(sys).get("last_value") and _is_fatal():
            _fail(error)

    sys.excepthook = hook


def _fail(error: BaseException) -> None:
    """The peers end now, and this rank after its exit handlers."""
    if _job.is_finalized:
        return
    _job.is_finalized = True
    code = INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    abort.notify_peers(WORLD.rank, code, f"raised {type(error).__name__}")
    timer = threading.Timer(EXIT_SECONDS, abort.exit_now, [code])
    timer.daemon = True
    with suppress(RuntimeError):  # Python starts no thread once it is finalizing.
        timer.start()


def _set_abort_status(status: int) -> None:
    _job.abort_status = status


def Is_initialized() -> bool:
    return bool(_job.pid)


def Is_finalized() -> bool:
    return _job.is_finalized


def Query_thread() -> int:
    return _job.thread_level


def Is_thread_main() -> bool:
    return threading.get_ident() == _job.main_thread


def Get_version() -> tuple[int, int]:
    return constants.VERSION, constants.SUBVERSION


def Get_library_version() -> str:
    return f"Plait {plait.__version__}"


def get_vendor() -> tuple[str, tuple[int, ...]]:
    return "Plait", tuple(map(int, plait.__version__.split(".")[:3]))


def Get_processor_name() -> str:
    return socket.gethostname()


Wtime = time.perf_counter


def Wtick() -> float:
    return time.get_clock_info("perf_counter").resolution


def Pcontrol(level: int) -> None:
    """As in an MPI without a profiler, it does nothing."""
