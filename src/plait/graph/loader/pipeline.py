"""Traces the user's sample function into the plan of one sample."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from plait.graph.builder import Graph
from plait.graph.errors import GraphError
from plait.graph.interface import Array, Operator
from plait.graph.loader.source import Source
from plait.graph.value import Value

SampleFunction = Callable[[Value, Value], Any]


class Pipeline:
    """The plan of one sample, and the form in which the sample function returned its outputs."""

    def __init__(self, sample: SampleFunction, source: Source, rewrite: bool) -> None:
        if not callable(sample):
            raise GraphError(f"sample is {sample!r:.60}; allowed: a function of (file, label)")
        graph = Graph()
        file = graph.input("file", source.file_spec.shape, source.file_spec.dtype)
        label = graph.input("label", source.label_spec.shape, source.label_spec.dtype)
        self._form = sample(file, label)
        for name, value in _named(self._form):
            graph.output(name, value)
        for value in graph.values:
            if isinstance(value.maker, Operator) and value.maker.lane == "communication":
                raise GraphError(
                    f"{value.maker.name} ({value.origin}): a sample function cannot have a "
                    "collective, as each sample runs on one rank; call it on the batch instead"
                )
        # A sample is skipped whole, so its own graph never has to do without a tensor.
        self.plan = graph.plan(on_error="raise", rewrite=rewrite)
        for name, node in self.plan.outputs.items():
            if not all(dim.is_static for dim in node.spec.shape):
                raise GraphError(
                    f"output {name} of the sample function, from {node}, is {node.spec}, but the "
                    "samples of a batch need one shape; crop it, or resize it to (height, width)"
                )
        self.specs = [node.spec for node in self.plan.outputs.values()]

    def batch(self, arrays: Sequence[Array]) -> Any:
        if isinstance(self._form, Mapping):
            return dict(zip(self._form, arrays, strict=True))
        if isinstance(self._form, Value):
            return arrays[0]
        return getattr(self._form, "_make", tuple)(arrays)  # A named tuple keeps its names.


def _named(returned: object) -> list[tuple[str, Value]]:
    if isinstance(returned, Value):
        return [("0", returned)]
    if isinstance(returned, Mapping) and returned:
        return [(repr(key), value) for key, value in returned.items()]
    if isinstance(returned, tuple | list) and returned:
        return [(str(number), value) for number, value in enumerate(returned)]
    raise GraphError(
        f"the sample function returned {returned!r:.60}; "
        "allowed: a value of the graph, or a tuple or dict of them"
    )
