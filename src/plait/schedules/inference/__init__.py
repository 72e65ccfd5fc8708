"""Works out which collective a schedule computes, where its file does not say."""

from plait.schedules.inference.choice import CLAIMABLE
from plait.schedules.inference.resolution import infer_collective

__all__ = ["CLAIMABLE", "infer_collective"]
