"""What the package `mpi4py` has where it is not installed, beside `MPI`."""

from dataclasses import dataclass
from typing import NoReturn

__all__ = ["__file__", "__version__", "get_config", "get_include", "profile", "rc"]
__version__ = "4.1.2"  # the release whose interface Plait follows


@dataclass(slots=True)
class Rc:
    """The options that take effect when `MPI` is imported."""

    initialize: bool = True
    finalize: bool | None = None
    threads: bool = True
    thread_level: str = "multiple"
    errors: str = "exception"
    # Plait has no use for these.
    fast_reduce: bool = True
    recv_mprobe: bool = True
    irecv_bufsz: int = 32768

    def __call__(self, **options: object) -> None:
        for name, value in options.items():
            setattr(self, name, value)


rc = Rc()


def get_config() -> dict[str, str]:
    return {}


def get_include() -> NoReturn:
    raise NotImplementedError("mpi4py.get_include needs a real MPI: Plait has no C interface")


def profile(name: str, **_: object) -> NoReturn:
    raise NotImplementedError("mpi4py.profile needs a real MPI: use PLAIT_TRACE instead")
