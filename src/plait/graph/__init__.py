"""Graph mode: describe preprocessing and communication once, and run it in one planned arena."""

from plait.graph.building import Graph, Value, apply
from plait.graph.errors import GraphError, InputError
from plait.graph.image.blurring import gaussian_blur
from plait.graph.image.colours import adjust_brightness, adjust_contrast, grayscale
from plait.graph.image.flipping import flip
from plait.graph.image.hues import adjust_hue, adjust_saturation
from plait.graph.image.padding import pad
from plait.graph.image.rotating import rotate
from plait.graph.image.warping import warp_affine, warp_perspective
from plait.graph.image.yuv import yuv_to_rgb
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
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "apply",
    "flip",
    "gaussian_blur",
    "grayscale",
    "pad",
    "rotate",
    "warp_affine",
    "warp_perspective",
    "yuv_to_rgb",
]
