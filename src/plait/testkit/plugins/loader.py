"""Imports the plugins that the user names. They are code, and can do all that the user can."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from plait._util.tracebacks import located
from plait.errors import ArgumentError
from plait.testkit.plugins import atk_modules

# Every module that came from beside a plugin, even if another has taken its name since.
_loaded: dict[Path, ModuleType] = {}


def load_plugins(paths: Iterable[str | Path]) -> None:
    """Each path is a file, or a folder whose Python files are all imported, once each."""
    atk_modules.install()
    for path in map(Path, paths):
        files = _files(path)
        roots = [path.resolve()] if path.is_dir() else []
        for file in files:
            if file in _loaded:
                continue
            home, name = _importable_as(file)
            try:
                with _searching([home, file.parent, *roots]):
                    _import(file, name)
            except (Exception, SystemExit) as error:
                line, cause = located(error, file)
                place = f"{file}, line {line}" if line else file
                raise ArgumentError(f"plugin {place}: {cause}") from error


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path.resolve()]
    if not path.is_dir():
        raise ArgumentError(f"plugin {path}: there is no such file or folder")
    # Hidden folders hold environments and editors' copies.
    files = [
        file.resolve()
        for file in sorted(path.rglob("*.py"))
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise ArgumentError(f"plugin {path}: the folder holds no Python file")
    return files


def _importable_as(file: Path) -> tuple[Path, str]:
    """The folder from which `import` would find the file, and the name that it would take."""
    home, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (home / "__init__.py").is_file() and home.name.isidentifier():
        home, parts = home.parent, [home.name, *parts]
    return home, ".".join(parts) or file.stem


@contextmanager
def _searching(folders: list[Path]) -> Iterator[None]:
    """Makes `import helper` find the helper in these folders, though another plugin has its own."""
    entries = list(dict.fromkeys(map(str, folders)))
    for name in {module.__name__ for module in _loaded.values() if "." not in module.__name__}:
        rivals = (folder / f"{name}.py" for folder in folders)
        if rival := next(filter(Path.is_file, rivals), None):
            sys.modules.pop(name, None)
            if rival in _loaded:
                sys.modules[name] = _loaded[rival]
    before, had_no_bytecode = dict(sys.modules), sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = entries, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = had_no_bytecode
        # They stay for imports inside functions, but last, where they can hide no other module.
        for entry in entries:
            if entry in sys.path:
                sys.path.remove(entry)
        sys.path += [entry for entry in entries if entry not in sys.path]
    for name, module in list(sys.modules.items()):
        if before.get(name) is not module and isinstance(module, ModuleType):
            file = vars(module).get("__file__")
            if file and any(folder in Path(file).parents for folder in folders):
                _loaded[Path(file).resolve()] = module


def _import(file: Path, name: str) -> None:
    top = name.partition(".")[0]
    holder = sys.modules.get(top)
    is_taken = top in sys.stdlib_module_names or holder not in (None, *_loaded.values())
    if "." in name and not is_taken and name not in sys.modules and "." not in file.stem:
        _loaded[file] = import_module(name)
        return
    if is_taken or "." in name or holder is not None:
        name = f"_plugin_{len(_loaded)}_{file.stem.replace('.', '_')}"
    loader = SourceFileLoader(name, str(file))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = module = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    _loaded[file] = module
