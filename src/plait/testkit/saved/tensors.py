"""Reads the files that ATK saves, without running anything that they may hold."""

import math
import pickle
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from plait.errors import PlaitError
from plait.testkit.saved.archives import require_modest_archive

NUMBER_KINDS = "biufc"


def load_torch_file(path: Path) -> Any:
    if zipfile.is_zipfile(path):
        require_modest_archive(path, 2 * path.stat().st_size + 2**26)  # PyTorch does not compress.
    try:
        with torch.serialization.safe_globals(_NUMPY_SCALARS), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _unwrapped(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it refers to {named[1]}" if named else "it is damaged, or holds something else"
        raise PlaitError(
            f"{path} is not loaded: {cause}; allowed: tensors and plain values from torch.save"
        ) from None
    except Exception as error:  # PyTorch's reader has no error type of its own.
        cause = str(error).partition("\n")[0][:200] or "it is cut short"
        raise PlaitError(f"{path} cannot be read: {cause}") from None


def load_raw_file(path: Path, dtype_name: str, shape: list[int]) -> torch.Tensor:
    """What NumPy's `tofile` wrote."""
    dtype = vars(torch).get(dtype_name.rpartition(".")[2].rstrip("_"))
    if not isinstance(dtype, torch.dtype):
        raise PlaitError(f"{path} is described with the unknown dtype {dtype_name!r}")
    size, expected = path.stat().st_size, math.prod(shape) * dtype.itemsize
    if size != expected or min(shape, default=0) < 0:
        raise PlaitError(f"{path} has {size} bytes, but {dtype_name} {shape} takes {expected}")
    if not size:
        return torch.empty(shape, dtype=dtype)
    return torch.from_numpy(np.fromfile(path, np.uint8)).view(dtype).reshape(shape)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() >= {"__type__", "data", "shape"}:
            return _unsigned(str(value["__type__"]), value["data"]).reshape(tuple(value["shape"]))
        return {key: _unwrapped(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return value


def _unsigned(kind: str, data: Any) -> torch.Tensor:
    """ATK wraps the dtypes that older releases of PyTorch cannot save."""
    if (name := re.search("uint(16|32|64)", kind.lower())) is None:
        raise ValueError(f"it wraps a {kind!r}; allowed: uint16, uint32 or uint64")
    dtype = np.dtype(name[0])
    if isinstance(data, torch.Tensor) and data.dtype == torch.uint8:
        data = data.numpy().tobytes()
    if isinstance(data, bytes | bytearray):
        return torch.from_numpy(np.frombuffer(data, dtype).copy())
    if isinstance(data, torch.Tensor):  # The same bits in a signed type, or a wider type.
        return torch.from_numpy(data.numpy().astype(dtype))
    return torch.from_numpy(np.array(data, dtype))


def _number_dtype(code: str, *_: object) -> np.dtype[Any]:
    if (dtype := np.dtype(code, copy=True)).kind not in NUMBER_KINDS:
        raise ValueError(f"it holds a NumPy {dtype}, which is no number")
    return dtype


def _number(dtype: np.dtype[Any], data: bytes) -> Any:
    return np.frombuffer(data, _number_dtype(dtype.str))[0]


# Stand-ins for NumPy's own constructors, which can also make arbitrary objects.
_NUMPY_SCALARS: list[Any] = [
    (_number, "numpy.core.multiarray.scalar"),
    (_number, "numpy._core.multiarray.scalar"),
    (_number_dtype, "numpy.dtype"),
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdFD"},
]
