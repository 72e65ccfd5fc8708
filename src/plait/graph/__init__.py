"""Graph mode: describe preprocessing and communication once, and run it in one planned arena."""

from plait.graph.building import Graph, Value, apply
from plait.graph.errors import GraphError, InputError
from plait.graph.operator import Context, Operator, World
from plait.graph.spec import Dim, Spec

__all__ = [
    "Context",
    "Dim",
    "Graph",
    "GraphError",
    "InputError",
    "Operator",
    "Spec",
    "Value",
    "World",
    "apply",
]
