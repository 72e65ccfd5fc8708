"""The parts of mpi4py that need a real MPI. Their names exist, and using one raises."""

from typing import Any

from plait._mpi.comm import DYNAMIC
from plait._mpi.error_classes import ERR_FILE, ERR_SESSION
from plait._mpi.errors import refusing
from plait._mpi.handle import C_HANDLES, Handle, constant

FILES = "MPI-IO"


class _Absent(Handle):
    """Only a null one can be made."""

    __slots__ = ()
    _feature: str

    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return refusing(f"{type(self).__name__}.{name}", self._feature)


class File(_Absent, error_class=ERR_FILE):
    """Needs a real MPI."""

    __slots__ = ()
    _feature = FILES
    Open = staticmethod(refusing("File.Open", FILES))
    Delete = staticmethod(refusing("File.Delete", FILES))
    Create_errhandler = staticmethod(refusing("File.Create_errhandler", FILES))


class Session(_Absent, error_class=ERR_SESSION):
    """Needs a real MPI."""

    __slots__ = ()
    _feature = "sessions"
    Init = staticmethod(refusing("Session.Init", _feature))
    Create_errhandler = staticmethod(refusing("Session.Create_errhandler", _feature))


FILE_NULL = constant("FILE_NULL", File())
SESSION_NULL = constant("SESSION_NULL", Session())

Register_datarep = refusing("Register_datarep", FILES)
Open_port = refusing("Open_port", DYNAMIC)
Close_port = refusing("Close_port", DYNAMIC)
Publish_name = refusing("Publish_name", DYNAMIC)
Unpublish_name = refusing("Unpublish_name", DYNAMIC)
Lookup_name = refusing("Lookup_name", DYNAMIC)
Get_hw_resource_info = refusing("Get_hw_resource_info", "queries of the hardware")
Get_abi_version = refusing("Get_abi_version", C_HANDLES)
Get_abi_info = refusing("Get_abi_info", C_HANDLES)
Get_abi_fortran_info = refusing("Get_abi_fortran_info", C_HANDLES)
_sizeof = refusing("_sizeof", C_HANDLES)
_addressof = refusing("_addressof", C_HANDLES)
_handleof = refusing("_handleof", C_HANDLES)
