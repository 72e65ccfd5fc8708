"""Builds operators against the host library. It does not import PyTorch."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from plait.errors import ArgumentError, PlaitError
from plait.testkit import aclnn

INCLUDE = Path(__file__).with_name("include")
HOST_NAME = "plait_aclnn"


def host_library() -> Path:
    # An editable install keeps what it built in a second folder of the package.
    for folder in aclnn.__path__:
        if (path := Path(folder, f"lib{HOST_NAME}.so")).is_file():
            return path
    raise PlaitError(f"this install of Plait has no lib{HOST_NAME}.so; install it again with pip")


def compile_flags() -> list[str]:
    return [f"-I{INCLUDE}"]


def link_flags() -> list[str]:
    folder = host_library().parent
    return [f"-L{folder}", f"-l{HOST_NAME}", f"-Wl,-rpath,{folder}"]


def build(sources: Sequence[Path], library: Path, flags: Sequence[str] = ()) -> None:
    is_c = all(source.suffix == ".c" for source in sources)
    variable, default = ("CC", "cc") if is_c else ("CXX", "c++")
    compiler = shlex.split(os.environ.get(variable) or default)
    # Replaced, never rewritten: a running test may have the old one mapped.
    with tempfile.TemporaryDirectory(dir=library.parent, prefix=".plait-") as folder:
        built = Path(folder, library.name)
        command = [*compiler, "-shared", "-fPIC", "-O2", *compile_flags(), *map(str, sources)]
        command += [*flags, "-o", str(built), *link_flags(), "-lm"]
        try:
            status = subprocess.run(command, check=False).returncode
        except FileNotFoundError:
            raise ArgumentError(f"there is no compiler {compiler[0]!r}; set {variable}") from None
        if status or not built.exists():
            raise PlaitError(f"{compiler[0]} built no library (exit status {status})")
        built.replace(library)
