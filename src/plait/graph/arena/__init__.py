"""Offsets for buffers with lifetimes, such that those alive together never overlap."""

from plait.graph.arena.buffers import Buffer, Placement
from plait.graph.arena.planner import place
from plait.graph.arena.validity import require_valid

__all__ = ["Buffer", "Placement", "place", "require_valid"]
