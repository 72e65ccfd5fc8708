"""The files that results depend on: plugins, what they import or load, and saved data.

Workers note them as they go, and the journal keeps them, so that `--resume` sees an edit.
"""

import hashlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from urllib.parse import quote, unquote_to_bytes

Source = tuple[str, str]  # an absolute path, percent-encoded as it need not be UTF-8; its stamp

# The user's own code is known by its content. All else, which may be large, by its size and time.
BY_CONTENT, BY_TIME, ABSENT = "content:", "time:", "absent"
SYSTEM_FOLDERS = ("/usr/lib", "/usr/local/lib", "/lib/", "/lib64/")
MAX_HASHED_BYTES = 256 << 20
# A plugin may compile or execute a file that it names, which is then no module.
NAMED_CODE = re.compile(rb"""["']([\w./+-]{1,200}\.(?:py|c|cc|cpp|cu|cuh|h|hpp|so))["']""")


class Recorder:
    """The collector of this process's sources. It leaves out what was loaded before it was made."""

    def __init__(self, with_loaded: bool) -> None:
        self._loaded = {*_module_files(), *_library_files()} if with_loaded else set()
        self._module_count = len(sys.modules)
        self._seen: set[Path] = set()
        self.new: list[Source] = []

    def note(self, paths: Iterable[str | Path], is_code: bool = True) -> None:
        for path in (Path(each).absolute() for each in paths):
            if path not in self._seen:
                self._seen.add(path)
                found = stamp(path, is_code and not str(path).startswith(_installed_folders()))
                self.new.append((quote(bytes(path)), found))
                if found.startswith(BY_CONTENT) and path.suffix == ".py":
                    self.note(_named_in(path))

    def note_loaded(self) -> None:
        files = set(_library_files())
        if len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            files.update(_module_files())
        files -= self._loaded
        self._loaded |= files
        self.note(path for path in files if not _is_ours(path) and Path(path).is_file())


_recorder: Recorder | None = None


def begin(with_loaded: bool) -> None:
    """In a worker, before it loads any code of the user's. Its children go on recording."""
    global _recorder
    _recorder = Recorder(with_loaded)


def note(paths: Iterable[str | Path], is_code: bool = True) -> None:
    if _recorder is not None:
        _recorder.note(paths, is_code)


def adopt(found: Iterable[Source]) -> None:
    """Adds the sources that a child has taken."""
    if _recorder is not None:
        _recorder.new += found


def take(with_loaded: bool) -> list[Source]:
    """The sources noted since the last call, and if asked the new modules and libraries."""
    if _recorder is None:
        return []
    if with_loaded:
        _recorder.note_loaded()
    found, _recorder.new = _recorder.new, []
    return found


def stamp(path: Path, by_content: bool) -> str:
    try:
        status = path.stat()
        if not (by_content and path.is_file() and status.st_size <= MAX_HASHED_BYTES):
            return f"{BY_TIME}{status.st_size} {status.st_mtime_ns}"
        with path.open("rb") as file:
            return BY_CONTENT + hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ABSENT


def is_checkable(source: Source) -> bool:
    """Another machine's packages and data cannot be looked at again from here."""
    name, old = source
    return old.startswith(BY_CONTENT) or stamp(_path(name), by_content=False) == old


def first_change(recorded: Collection[Source], started: Collection[Source]) -> Path | None:
    """A file that differs. `started` is what the workers have loaded just now."""
    started_names, started_stamps = {name for name, _ in started}, {new for _, new in started}
    for name, old in sorted(recorded):
        if name in started_names:
            is_same = (name, old) in started
        elif (new := stamp(_path(name), old.startswith(BY_CONTENT))) != ABSENT:
            is_same = new == old
        else:  # It may be on another machine, whose place one with an equal copy has taken.
            is_same = old == ABSENT or old in started_stamps
        if not is_same:
            return _path(name)
    known = {old for _, old in recorded}
    added = (name for name, new in started if new.startswith(BY_CONTENT) and new not in known)
    return min(map(_path, added), default=None)


def first_newer(started: Collection[Source], seconds: float) -> Path | None:
    """For results that came without sources: code that may have been written after them."""
    paths = sorted(_path(name) for name, new in started if new.startswith(BY_CONTENT))
    return next((p for p in paths if not p.exists() or p.stat().st_mtime > seconds), None)


def _path(name: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(name)))


def _named_in(path: Path) -> list[Path]:
    names = map(os.fsdecode, NAMED_CODE.findall(path.read_bytes()))
    found = (folder / name for name in names for folder in (path.parent, Path.cwd()))
    return [each.resolve() for each in found if os.access(each, os.R_OK) and each.is_file()]


def _module_files() -> Iterator[str]:
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Not by getattr, on which a lazy module would load.
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str):
                yield file


def _library_files() -> Iterator[str]:
    return map(
        os.fsdecode, re.findall(rb" r-xp [^/\n]*(/.*)", Path("/proc/self/maps").read_bytes())
    )


@cache
def _installed_folders() -> tuple[str, ...]:
    packages = (*site.getsitepackages(), site.getusersitepackages(), f"{sys.base_prefix}/lib")
    return (*(f"{folder}/" for folder in packages), *SYSTEM_FOLDERS)


def _is_ours(path: str) -> bool:
    """Plait, the standard library, and the kernels that torch.compile makes and may delete."""
    cache_folder = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    is_standard = path.startswith(sysconfig.get_path("stdlib")) and "-packages/" not in path
    is_generated = "/torchinductor_" in path or bool(cache_folder and path.startswith(cache_folder))
    return is_standard or is_generated or Path(path).is_relative_to(Path(__file__).parents[1])
