"""Graph mode: describe preprocessing and communication once, and run it in one planned arena."""

from plait.graph.builder import Graph
from plait.graph.errors import GraphError, InputError
from plait.graph.interface import Context, Operator, World
from plait.graph.loader import CutMix, ImageFolder, Loader, MixUp
from plait.graph.ops.arithmetic import (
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
from plait.graph.ops.augment.cropping import random_resized_crop
from plait.graph.ops.augment.erasing import random_erasing
from plait.graph.ops.augment.flipping import random_flip
from plait.graph.ops.augment.jitter import color_jitter
from plait.graph.ops.augment.policies import rand_augment
from plait.graph.ops.collectives import (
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
from plait.graph.ops.custom import operator
from plait.graph.ops.image.blurring import gaussian_blur
from plait.graph.ops.image.colours import adjust_brightness, adjust_contrast, grayscale
from plait.graph.ops.image.cropping import center_crop, crop
from plait.graph.ops.image.cropping_boxes import crop_and_resize
from plait.graph.ops.image.decoding import decode, decode_and_crop
from plait.graph.ops.image.flipping import flip
from plait.graph.ops.image.hues import adjust_hue, adjust_saturation
from plait.graph.ops.image.padding import pad
from plait.graph.ops.image.resizing import resize
from plait.graph.ops.image.rotating import rotate
from plait.graph.ops.image.tensors import normalize, to_tensor
from plait.graph.ops.image.warping import warp_affine, warp_perspective
from plait.graph.ops.image.yuv import yuv_to_rgb
from plait.graph.ops.reductions import add_all, count, sum
from plait.graph.ops.shape import reshape, stack, transpose
from plait.graph.spec import Dim, Spec
from plait.graph.value import Value, apply

__all__ = [
    "Context",
    "CutMix",
    "Dim",
    "Graph",
    "GraphError",
    "ImageFolder",
    "InputError",
    "Loader",
    "MixUp",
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
    "color_jitter",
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
    "rand_augment",
    "random_erasing",
    "random_flip",
    "random_resized_crop",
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
