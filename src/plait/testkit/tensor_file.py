"""Tensors and plain values as bytes, with no pickle: a JSON description, then the raw storages.

It lives only as long as a run, but two machines may have different releases, so it has a version.
"""

import json
import struct
from typing import IO, Any

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.values import stored_elements

MARK, VERSION = b"PLTN", 1
HEAD = struct.Struct("<4sIQ")
KEPT_ALIGNMENT = 64  # elements
SEQUENCES = {"list": list, "tuple": tuple}


def dump(value: object, file: IO[bytes]) -> None:
    storages: list[np.ndarray[Any, Any]] = []
    description = json.dumps(_describe(value, storages)).encode()
    file.write(HEAD.pack(MARK, VERSION, len(description)) + description)
    for storage in storages:
        file.write(storage.data)


def load(file: IO[bytes]) -> Any:
    """Every tensor gets memory of its own, so that no node sees what another did in place."""
    mark, version, length = HEAD.unpack(file.read(HEAD.size))
    if (mark, version) != (MARK, VERSION):
        raise PlaitError("tensors came in an unknown format; use one release of Plait everywhere")
    return _rebuild(json.loads(file.read(length)), file)


def _describe(value: object, storages: list[np.ndarray[Any, Any]]) -> list[Any]:
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu().resolve_conj().resolve_neg()
        stored = stored_elements(tensor)  # so that the strides survive
        storages.append(stored.view(torch.uint8).numpy())
        dtype = _describe(tensor.dtype, storages)[1]
        form = ["tensor", dtype, tensor.shape, tensor.stride(), len(stored), value.requires_grad]
        # Outputs are copies and have no offset, so what crosses machines is as in every release.
        offset = tensor.storage_offset() % KEPT_ALIGNMENT
        return [*form, offset] if offset else form
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        storages.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        return ["numpy", value.dtype.str, value.shape, isinstance(value, np.generic)]
    if isinstance(value, torch.dtype):
        return ["dtype", str(value).removeprefix("torch.")]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, [_describe(item, storages) for item in value]]
    if isinstance(value, dict):
        return ["dict", [[key, _describe(item, storages)] for key, item in value.items()]]
    if isinstance(value, complex):
        return ["complex", value.real, value.imag]
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    raise PlaitError(
        f"a {type(value).__name__} cannot pass between nodes; allowed: tensors, arrays, numbers, "
        "strings, dtypes, None, and lists, tuples and dicts of those"
    )


def _rebuild(description: list[Any], file: IO[bytes]) -> Any:
    match description:
        case ["tensor", dtype, shape, stride, span, requires_grad, *offsets]:
            offset = sum(offsets)
            storage = torch.empty(offset + span, dtype=_dtype(dtype))[offset:]
            _fill(storage.view(torch.uint8).numpy(), file)
            return storage.as_strided(shape, stride).detach().requires_grad_(requires_grad)
        case ["numpy", dtype, shape, is_scalar] if np.dtype(dtype).kind in "biufc":
            array = np.empty(shape, dtype)
            _fill(array.reshape(-1).view(np.uint8), file)
            return array[()] if is_scalar else array
        case ["dtype", name]:
            return _dtype(name)
        case ["list" | "tuple" as kind, items]:
            return SEQUENCES[kind](_rebuild(item, file) for item in items)
        case ["dict", items]:
            return {key: _rebuild(item, file) for key, item in items}
        case ["complex", real, imaginary]:
            return complex(real, imaginary)
        case ["plain", value]:
            return value
    raise PlaitError(f"tensors came with an unknown description: {description!r:.80}")


def _dtype(name: str) -> torch.dtype:
    if not isinstance(dtype := vars(torch).get(name), torch.dtype):
        raise PlaitError(f"this PyTorch has no dtype {name!r}")
    return dtype


def _fill(target: np.ndarray[Any, Any], file: Any) -> None:
    if file.readinto(target.data) != target.size:
        raise PlaitError("the tensors of this case were cut short on their way")
