"""`PLAIT_REPLACE=mpi4py`: the module `mpi4py.MPI` is `plait.MPI`.

plait_replace.pth imports this when Python starts, if that variable is set. An installed mpi4py
keeps its other modules. Without one, a small package stands in for it.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from _plait_autoload import replaced

ALIASES = {"mpi4py": "_plait_autoload.mpi4py_package", "mpi4py.MPI": "plait.MPI"}


class Finder:
    """The finder and the loader of those two names."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "mpi4py" or "mpi4py" not in replaced():
            return None
        if name == "mpi4py":
            # A folder without an __init__.py, such as a checkout, is no installation.
            found = PathFinder.find_spec(name)
            return None if found and found.origin else ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if name in ALIASES:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if not path:
            raise ModuleNotFoundError(
                f"No module named {name!r}: Plait replaces only mpi4py.MPI. "
                "`pip install mpi4py` brings the rest, and needs no MPI",
                name=name,
            )
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        real = import_module(ALIASES[module.__name__])
        if module.__name__ != "mpi4py":
            sys.modules[module.__name__] = real
            return
        vars(module).update({name: getattr(real, name) for name in real.__all__})
        sys.modules["mpi4py.rc"] = real.rc


sys.meta_path.insert(0, Finder())
