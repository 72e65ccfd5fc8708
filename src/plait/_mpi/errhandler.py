"""MPI.Errhandler."""

from plait._mpi.error_classes import ERR_ERRHANDLER
from plait._mpi.handle import Handle, constant


class Errhandler(Handle, error_class=ERR_ERRHANDLER):
    """What follows an error. Its state is a function of the program's, or else a name."""

    __slots__ = ()

    def Free(self) -> None:
        self._live()
        self._release()


ERRHANDLER_NULL = constant("ERRHANDLER_NULL", Errhandler())
ERRORS_RETURN = constant("ERRORS_RETURN", Errhandler._of("return"))
ERRORS_ABORT = constant("ERRORS_ABORT", Errhandler._of("abort"))
ERRORS_ARE_FATAL = constant("ERRORS_ARE_FATAL", Errhandler._of("fatal"))
