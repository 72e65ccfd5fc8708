"""Whether an output has the dtype that it should have."""

from typing import NamedTuple

from plait.testkit.cases.dtypes import SHORT_NAMES, find_dtype
from plait.testkit.cases.model import CaseConfig
from plait.testkit.standards.thresholds import FORMATS
from plait.testkit.standards.values import Values


class DtypeContext(NamedTuple):
    """What the case and the nodes say about dtypes."""

    inputs: frozenset[str] | None = None  # as standards name them; None if they are not known
    is_reference_binding: bool = False  # it is PyTorch's own operator, and not a plugin's
    is_preallocated: bool = False  # the kernel is handed its outputs, and has no say in them


def named_dtypes(case: CaseConfig) -> frozenset[str] | None:
    """The dtypes of the case's tensors, and those that its attributes name."""
    tensors = [each.dtype.lower() for each in case.all_inputs() if each.is_tensor()]
    if tensors and not any(map(find_dtype, tensors)):
        return None  # A plugin defines them.
    texts = [str(each.range_values).strip("[]'") for each in case.all_inputs()]
    known = [dtype.torch_name for dtype in map(find_dtype, tensors + texts) if dtype is not None]
    reduced = ["hf32"] if {"hf32", "tf32"} & set(tensors) else []
    return frozenset(SHORT_NAMES.get(name, name) for name in known + reduced)


def is_right_dtype(
    actual: Values, reference: Values, context: DtypeContext, is_strict: bool
) -> bool:
    """A plugin's reference may stay in the higher precision in which it computed.

    That is taken to be so if the output has an input's dtype. If an input also has the
    reference's, that may be the promoted type, which only a strict standard insists on.
    """
    if actual.torch_dtype == reference.torch_dtype or context.is_preallocated:
        return True
    if context.is_reference_binding or not {actual.dtype, reference.dtype} <= FORMATS.keys():
        return False
    if FORMATS[reference.dtype][0] <= FORMATS[actual.dtype][0]:
        return False
    if context.inputs is None:
        return True
    return actual.dtype in context.inputs and not (is_strict and reference.dtype in context.inputs)
