"""Runs a graph over a folder of images, for `plait graph run`."""

from plait.graph.folder.manifest import MANIFEST
from plait.graph.folder.parent import FolderRun, prepared

__all__ = ["MANIFEST", "FolderRun", "prepared"]
