"""Feeds a model: runs a graph on each sample of a data set, and deals out batches to the ranks."""

from plait.graph.loader.epochs import Loader
from plait.graph.loader.image_folder import ImageFolder
from plait.graph.loader.mixing import CutMix, MixUp

__all__ = ["CutMix", "ImageFolder", "Loader", "MixUp"]
