"""The graph in a Python file that the user names. It is code, and can do all that the user can."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, Self

from plait._util.tracebacks import located
from plait.errors import PlaitError
from plait.graph.builder import Graph
from plait.graph.errors import GraphError
from plait.graph.interface import World

MODULE_NAME = "_plait_graph"  # not "__main__", so that a script's own work is left undone
USUAL_NAMES = ("graph", "build")


class GraphFile(NamedTuple):
    """A Python file that defines a graph, and the graph's name in it."""

    path: Path
    name: str | None

    @classmethod
    def named(cls, argument: str) -> Self:
        """From FILE.py or FILE.py:NAME."""
        file, colon, name = argument.rpartition(":")
        has_name = colon and name.isidentifier() and not Path(argument).is_file()
        found = cls(Path(file), name) if has_name else cls(Path(argument), None)
        if not found.path.is_file():
            raise GraphError(
                f"GRAPH is {argument!r}; allowed: FILE.py or FILE.py:NAME, where the file exists"
            )
        return found

    def load(self, world: World) -> Graph:
        """Run the file. What it prints goes to standard error, out of the way of our output."""
        source = self.path.read_bytes()
        sys.modules[MODULE_NAME] = module = ModuleType(MODULE_NAME)
        module.__file__ = str(self.path.resolve())
        if (folder := str(self.path.resolve().parent)) not in sys.path:
            sys.path.insert(0, folder)
        with self.explaining(), redirect_stdout(sys.stderr):
            exec(compile(source, module.__file__, "exec"), vars(module))
            name = self.name or self._only_name(vars(module))
            if name not in vars(module):
                raise GraphError(f"{self.path} defines nothing named {name}")
            found = vars(module)[name]
            graph = found(**self._arguments(name, found, world)) if callable(found) else found
        if not isinstance(graph, Graph):
            verb = "returned" if callable(found) else "is"
            raise GraphError(f"{self.path}: {name} {verb} {graph!r:.60}; allowed: a Graph")
        return graph

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns an exception from the file's code into one message with its line."""
        try:
            yield
        except (Exception, SystemExit) as error:
            line, cause = located(error, self.path.resolve())
            if isinstance(error, PlaitError | OSError) and line is None:
                raise
            place = f"{self.path}, line {line}" if line else self.path
            notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
            raise GraphError(f"{place}: {cause}{notes}") from error

    def _only_name(self, names: dict[str, object]) -> str:
        graphs = [name for name, each in names.items() if isinstance(each, Graph)]
        functions = [
            name
            for name, each in names.items()
            if inspect.isfunction(each) and each.__module__ == MODULE_NAME
        ]
        usual = [name for name in USUAL_NAMES if name in graphs + functions]
        helpers = {"main", *(name for name in functions if name.startswith("_"))}
        choices = usual[:1] or graphs or [name for name in functions if name not in helpers]
        if not choices:
            raise GraphError(f"{self.path} defines no Graph, and no function to build one")
        if len(choices) > 1:
            raise GraphError(
                f"{self.path} defines {', '.join(choices)}; "
                f"say which is the graph, as in {self.path}:{choices[0]}"
            )
        return choices[0]

    def _arguments(
        self, name: str, function: Callable[..., object], world: World
    ) -> dict[str, int]:
        signature = inspect.signature(function)
        given = {key: each for key, each in world._asdict().items() if key in signature.parameters}
        try:
            signature.bind(**given)
        except TypeError as error:
            raise GraphError(
                f"{self.path}: {name} can be given only rank and ranks, by name ({error})"
            ) from None
        return given

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" if self.name else str(self.path)
