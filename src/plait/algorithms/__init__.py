"""Algorithms: pure functions from a request to a plan, one family per file.

A function joins the catalog with `catalog.register`. Every module of this package is imported
here, so a new algorithm is one new file.
"""

from importlib import import_module
from pkgutil import iter_modules

from plait.algorithms.catalog import ALGORITHMS, build_plan

__all__ = ["ALGORITHMS", "build_plan"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
