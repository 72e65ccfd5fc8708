"""Finds PyTorch's OpInfos, and describes their samples as cases."""

import random
import zlib
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import torch

from plait.errors import ArgumentError
from plait.testkit.cases.dtypes import find_dtype, unknown_dtype
from plait.testkit.data.examples import example_fields
from plait.testkit.values import taken_apart

EXECUTOR = "opinfo"
SAMPLE_KEY = "_sample"  # in a case: its dtype, and its place among the samples of that dtype


@cache
def opinfos() -> dict[str, Any]:
    """A variant is named after its operator, as in `div.floor_rounding`."""
    database = import_module("torch.testing._internal.common_methods_invocations").op_db
    return {".".join(filter(None, (op.name, op.variant_test_name))): op for op in database}


@lru_cache(maxsize=4)
def samples(name: str, dtype: str, backward: bool) -> list[tuple[list[Any], dict[str, Any]]]:
    """The arguments of each. Every process gets the same, and keeps its own random state."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    try:
        made = opinfos()[name].sample_inputs("cpu", getattr(torch, dtype), requires_grad=backward)
        return [([each.input, *each.args], dict(each.kwargs)) for each in made]
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def cases(
    names: list[str], dtypes: list[str], most: int | None, backward: bool
) -> list[dict[str, Any]]:
    """`most` is the number of samples for each operator and dtype."""
    found: list[dict[str, Any]] = []
    for asked in names:
        before = len(found)
        for name in _variants(asked):
            for dtype in map(_torch_name, dtypes):
                found += _cases_of(name, dtype, most, backward)
        if len(found) == before:
            kind = "dense samples with gradients" if backward else "dense samples"
            raise ArgumentError(
                f"{asked} has no {kind} in {', '.join(dtypes)} on the CPU; try another --dtype"
            )
    if not found:
        raise ArgumentError("no operator is named; give one, such as softmax")
    return [{"id": number, **case} for number, case in enumerate(found)]


def _variants(asked: str) -> list[str]:
    """Some operators have only variants, and their bare name then stands for all."""
    name = asked.removeprefix("torch.")
    if name in opinfos():
        return [name]
    if variants := [full for full, op in opinfos().items() if op.name == name]:
        return variants
    close = [full for full in opinfos() if full.endswith(f".{name}")]
    close = close or get_close_matches(name[:80], opinfos(), 3)
    hint = f"; did you mean {' or '.join(close)}?" if close else ""
    raise ArgumentError(f"PyTorch {torch.__version__} has no OpInfo {asked!r}{hint}")


def _torch_name(text: str) -> str:
    if (dtype := find_dtype(text)) is None:
        raise ArgumentError(f"--dtype {unknown_dtype(text)}")
    return dtype.torch_name


def _cases_of(name: str, dtype: str, most: int | None, backward: bool) -> list[dict[str, Any]]:
    op = opinfos()[name]
    supported = op.supported_backward_dtypes("cpu") if backward else op.supported_dtypes("cpu")
    if getattr(torch, dtype) not in supported or (backward and not op.supports_autograd):
        return []
    found = []
    for index, arguments in enumerate(samples(name, dtype, backward)):
        tensors = taken_apart(arguments)[0]
        if all(tensor.layout == torch.strided for tensor in tensors):
            inputs = [example_fields(x) | {"backward": x.requires_grad} for x in tensors]
            case = {"name": name, "api_type": EXECUTOR, "backward": backward, "inputs": inputs}
            found.append(case | {SAMPLE_KEY: [dtype, index]})
    if most is None or most >= len(found):
        return found
    # Not the first ones, which are mostly scalars and empty tensors.
    rng = random.Random(zlib.crc32(f"{name} {dtype}".encode()))
    return [found[at] for at in sorted(rng.sample(range(len(found)), most))]
