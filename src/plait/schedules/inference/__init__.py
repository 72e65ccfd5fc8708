"""Works out which collective a schedule computes, where its file does not say."""

from plait.schedules.inference.choice import CLAIMABLE
from plait.schedules.inference.resolution import settle

__all__ = ["CLAIMABLE", "settle"]
