"""A drop-in for `mpi4py.MPI`. Importing it joins the job, unless `mpi4py.rc` says otherwise."""

# ruff: noqa: F401, F403
from plait._mpi import environment as _environment
from plait._mpi.absent import (
    FILE_NULL,
    SESSION_NULL,
    Close_port,
    File,
    Get_abi_fortran_info,
    Get_abi_info,
    Get_abi_version,
    Get_hw_resource_info,
    Lookup_name,
    Open_port,
    Publish_name,
    Register_datarep,
    Session,
    Unpublish_name,
    _addressof,
    _handleof,
    _sizeof,
)
from plait._mpi.buffered import Attach_buffer, Detach_buffer, Flush_buffer, Iflush_buffer
from plait._mpi.comm import COMM_NULL, Comm
from plait._mpi.constants import *
from plait._mpi.datatype import Datatype
from plait._mpi.environment import (
    Finalize,
    Get_library_version,
    Get_processor_name,
    Get_version,
    Init,
    Init_thread,
    Is_finalized,
    Is_initialized,
    Is_thread_main,
    Pcontrol,
    Query_thread,
    Wtick,
    Wtime,
    _set_abort_status,
    get_vendor,
)
from plait._mpi.errhandler import (
    ERRHANDLER_NULL,
    ERRORS_ABORT,
    ERRORS_ARE_FATAL,
    ERRORS_RETURN,
    Errhandler,
)
from plait._mpi.error_classes import *
from plait._mpi.errors import (
    Add_error_class,
    Add_error_code,
    Add_error_string,
    Get_error_class,
    Get_error_string,
    Remove_error_class,
    Remove_error_code,
    Remove_error_string,
)
from plait._mpi.errors import MpiException as _MpiException
from plait._mpi.group import GROUP_EMPTY, GROUP_NULL, Group
from plait._mpi.handle import Handle as _Handle
from plait._mpi.info import INFO_ENV, INFO_NULL, Info
from plait._mpi.intracomm import COMM_SELF, COMM_WORLD, Intercomm, Intracomm
from plait._mpi.library_support import (
    _comm_lock,
    _comm_lock_table,
    _commctx_inter,
    _commctx_intra,
    _typealign,
    _typecode,
    _typedict,
)
from plait._mpi.memory import (
    BOTTOM,
    BUFFER_AUTOMATIC,
    IN_PLACE,
    Aint_add,
    Aint_diff,
    Alloc_mem,
    BottomType,
    BufferAutomaticType,
    Free_mem,
    Get_address,
    InPlaceType,
    buffer,
)
from plait._mpi.message import MESSAGE_NO_PROC, MESSAGE_NULL, Message
from plait._mpi.op import (
    BAND,
    BOR,
    BXOR,
    LAND,
    LOR,
    LXOR,
    MAX,
    MAXLOC,
    MIN,
    MINLOC,
    NO_OP,
    OP_NULL,
    PROD,
    REPLACE,
    SUM,
    Op,
)
from plait._mpi.pickling import Pickle, pickle
from plait._mpi.predefined_types import *
from plait._mpi.request import REQUEST_NULL, Grequest, Prequest, Request
from plait._mpi.status import Status
from plait._mpi.topocomm import Cartcomm, Distgraphcomm, Graphcomm, Topocomm
from plait._mpi.topologies import Compute_dims
from plait._mpi.window import WIN_NULL, Win

Exception = _MpiException
Exception.__name__ = Exception.__qualname__ = "Exception"
memory = buffer

# Pickle finds a class or a predefined handle by these.
for _each in list(globals().values()):
    if isinstance(_each, type) and _each is not _Handle:
        _each.__module__ = __name__

# Empty, so that an extension which was compiled against mpi4py says which C function it lacks.
__pyx_capi__: dict[str, object] = {}

_environment.on_import()
