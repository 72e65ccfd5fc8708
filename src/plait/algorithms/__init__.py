"""Algorithms: pure functions from a job to a plan, one family per file."""

from plait.algorithms.catalog import ALGORITHMS, build_plan

__all__ = ["ALGORITHMS", "build_plan"]
