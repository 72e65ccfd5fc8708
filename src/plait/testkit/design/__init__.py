"""Expands a YAML design into a case file."""

from plait.testkit.design.expansion import default_output, expand
from plait.testkit.design.generator import CaseGenerator, DefaultGenerator, ReduceGenerator
from plait.testkit.design.writing import Expansion

__all__ = [
    "CaseGenerator",
    "DefaultGenerator",
    "Expansion",
    "ReduceGenerator",
    "default_output",
    "expand",
]
