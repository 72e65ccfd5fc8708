"""Graph mode: describe preprocessing and communication once, and run it in one planned arena."""

from plait.graph.arithmetic import (
    add,
    cast,
    divide,
    maximum,
    minimum,
    multiply,
    negative,
    sqrt,
    square,
    subtract,
)
from plait.graph.building import Graph, Value, apply
from plait.graph.collectives import (
    all_gather,
    all_reduce,
    all_to_all,
    broadcast,
    gather,
    reduce,
    reduce_scatter,
    scatter,
    send_recv,
)
from plait.graph.custom import operator
from plait.graph.errors import GraphError, InputError
from plait.graph.image.blurring import gaussian_blur
from plait.graph.image.colours import adjust_brightness, adjust_contrast, grayscale
from plait.graph.image.cropping import center_crop, crop
from plait.graph.image.cropping_boxes import crop_and_resize
from plait.graph.image.decoding import decode, decode_and_crop
from plait.graph.image.flipping import flip
from plait.graph.image.hues import adjust_hue, adjust_saturation
from plait.graph.image.padding import pad
from plait.graph.image.resizing import resize
from plait.graph.image.rotating import rotate
from plait.graph.image.tensors import normalize, to_tensor
from plait.graph.image.warping import warp_affine, warp_perspective
from plait.graph.image.yuv import yuv_to_rgb
from plait.graph.interface import Context, Operator, World
from plait.graph.spec import Dim, Spec
from plait.graph.stacking import reshape, stack, transpose
from plait.graph.summing import add_all, count, sum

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
    "add",
    "add_all",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "apply",
    "broadcast",
    "cast",
    "center_crop",
    "count",
    "crop",
    "crop_and_resize",
    "decode",
    "decode_and_crop",
    "divide",
    "flip",
    "gather",
    "gaussian_blur",
    "grayscale",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "normalize",
    "operator",
    "pad",
    "reduce",
    "reduce_scatter",
    "reshape",
    "resize",
    "rotate",
    "scatter",
    "send_recv",
    "sqrt",
    "square",
    "stack",
    "subtract",
    "sum",
    "to_tensor",
    "transpose",
    "warp_affine",
    "warp_perspective",
    "yuv_to_rgb",
]
