"""What a case file may call: operators, and nothing else.

A name is a namespace of the table below and one more word, so no chain of attributes is followed.
Each namespace has a rule for what is an operator there. All else is refused, whatever a later
release of PyTorch or NumPy may add.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

from plait.testkit.errors import CaseError

Operator = Callable[..., Any]

_admitted: dict[str, set[str]] = {}  # the overloads of each operator, such as mylib.softmax


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Operators that the rules do not find, since they are written above the dispatchers.
TORCH_EXTRAS = _words("tensor as_tensor asarray spmm dsmm hsmm lobpcg svd_lowrank pca_lowrank")
ARITHMETIC = _words("add sub mul matmul truediv floordiv mod pow and or xor lshift rshift")
TENSOR_EXTRAS = (
    _words("bfloat16 bool byte cdouble cfloat char double float half int long short type T H")
    | _words("unique lu new_tensor to_sparse_coo tolist")
    | {f"__{form}{name}__" for name in ARITHMETIC for form in ("", "r", "i")}
    | {f"__{name}__" for name in _words("eq ne lt le gt ge neg pos abs invert getitem setitem")}
)
NUMPY_EXTRAS = _words(
    "array asarray ascontiguousarray asfortranarray zeros ones empty full eye identity arange tri "
    "indices diag_indices tril_indices triu_indices bartlett blackman hamming hanning kaiser "
    "fftfreq rfftfreq"
)
ARRAY_EXTRAS = _words("astype flatten fill item tolist T")
UFUNC_METHODS = _words("reduce accumulate reduceat outer at")
# The parts of NumPy that compute. Others read, write or print.
NUMPY_PARTS = _words(
    "fromnumeric numeric _multiarray_umath shape_base function_base einsumfunc _linalg _pocketfft "
    "_helper _function_base_impl _nanfunctions_impl _shape_base_impl _arraysetops_impl "
    "_polynomial_impl _twodim_base_impl _type_check_impl _index_tricks_impl _histograms_impl "
    "_stride_tricks_impl _ufunclike_impl _arraypad_impl"
)
# The parts of torch.nn.modules that hold layers and losses, and not containers of other code.
LAYER_PARTS = _words(
    "activation adaptive batchnorm channelshuffle conv distance dropout flatten fold instancenorm "
    "linear loss normalization padding pixelshuffle pooling rnn sparse transformer upsampling"
)


def operator_named(name: str | None) -> Operator:
    found = _find(str(name).strip())
    if found is None:
        raise CaseError(
            f"the case's name {name!r} is not an operator of PyTorch or NumPy, and a case file "
            "may call nothing else; for other code, give an executor with --plugin and name it "
            "in api_type"
        )
    return found


@contextmanager
def admitting_new_operators() -> Iterator[None]:
    """Lets cases name the operators that are registered meanwhile, as by a plugin."""
    before = set(torch._C._dispatch_get_all_op_names())
    yield
    for full_name in set(torch._C._dispatch_get_all_op_names()) - before:
        name, _, overload = full_name.partition(".")
        _admitted.setdefault(name.replace("::", "."), set()).add(overload or "default")


def is_numpy(name: str) -> bool:
    return name.strip().startswith(("numpy.", "np."))


def is_method(name: str) -> bool:
    return name.split(".")[-2:-1] in (["Tensor"], ["ndarray"])


def _find(name: str) -> Operator | None:
    namespace, _, word = name.rpartition(".")
    root, dot, rest = namespace.partition(".")
    namespace = {"np": "numpy", "Tensor": "torch.Tensor"}.get(root, root) + dot + rest
    if not (word.isascii() and word.isidentifier()):
        return None
    if namespace in NAMESPACES:
        return NAMESPACES[namespace](word)
    outer, _, owner = namespace.rpartition(".")
    if outer == "torch.ops.aten" and _is_aten(owner) and word in _aten()[owner]:
        overload: Operator = getattr(getattr(torch.ops.aten, owner), word)
        return overload
    if outer == "numpy" and word in UFUNC_METHODS and isinstance(vars(np).get(owner), np.ufunc):
        method: Operator = getattr(vars(np)[owner], word)
        return method
    return _admitted_operator(*name.split(".")[2:]) if name.startswith("torch.ops.") else None


def _admitted_operator(*words: str) -> Operator | None:
    overloads = _admitted.get(".".join(words[:2]), set())
    if not overloads or len(words) > 3 or not overloads.issuperset(words[2:]):
        return None
    packet: Operator = getattr(getattr(torch.ops, words[0]), words[1])
    # A plugin may import parts of PyTorch that register operators too, and one reads files.
    if not _forms_compute(packet, overloads):
        return None
    return getattr(packet, words[2]) if words[2:] else packet


@cache
def _aten() -> dict[str, set[str]]:
    """The overloads that the dispatcher has for each operator; TorchScript's own are not there."""
    overloads: dict[str, set[str]] = {}
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = full_name.partition("::")
        if namespace == "aten":
            name, _, overload = rest.partition(".")
            overloads.setdefault(name, set()).add(overload or "default")
    return overloads


def _is_aten(name: str) -> bool:
    return name in _aten() and _computes(name)


@cache
def _computes(name: str) -> bool:
    return _forms_compute(getattr(torch.ops.aten, name), _aten()[name])


def _forms_compute(packet: Operator, overloads: set[str]) -> bool:
    """Every form reads a tensor, or makes its result from numbers: it has no text, so no path."""
    forms = [getattr(packet, overload)._schema for overload in overloads]
    reads = [any("Tensor" in str(a.type) and not a.is_out for a in f.arguments) for f in forms]
    makes = any("Tensor" in str(result.type) for form in forms for result in form.returns)
    has_text = [any("str" in str(a.type) for a in form.arguments) for form in forms]
    is_contained = all(read or not text for read, text in zip(reads, has_text, strict=True))
    return is_contained and (any(reads) or makes)


def _aten_operator(word: str) -> Operator | None:
    return getattr(torch.ops.aten, word) if _is_aten(word) else None


def _torch_function(module: str, prefix: str, word: str) -> Operator | None:
    found = vars(import_module(module)).get(word)
    if not inspect.isroutine(found):
        return None
    is_composed = found.__module__ in ("torch.functional", "torch.nn.functional")
    is_native = inspect.isbuiltin(found) and _is_aten(found.__name__)
    is_extra = module == "torch" and word in TORCH_EXTRAS
    if is_native or is_extra or _is_aten(prefix + word) or (is_composed and word[0] != "_"):
        return found
    return None


def _member(owner: type, word: str) -> Operator | None:
    found = getattr(owner, word, None)
    return found if found is None or callable(found) else lambda receiver: getattr(receiver, word)


def _tensor_method(word: str) -> Operator | None:
    return _member(torch.Tensor, word) if word in TENSOR_EXTRAS or _is_aten(word) else None


def _layer(word: str) -> Operator | None:
    found = vars(torch.nn).get(word)
    if not (isinstance(found, type) and issubclass(found, torch.nn.Module)):
        return None
    package, _, part = found.__module__.rpartition(".")
    return found if package == "torch.nn.modules" and part in LAYER_PARTS else None


def _numpy_function(module: str, word: str) -> Operator | None:
    found: Operator | None = vars(import_module(module)).get(word)
    if isinstance(found, np.ufunc) or word in NUMPY_EXTRAS:
        return found
    if not isinstance(found, type(np.sum)):  # The type of all that dispatch on arrays.
        return None
    body = vars(found)["__wrapped__"]
    home = "_multiarray_umath" if inspect.isbuiltin(body) else body.__globals__["__name__"]
    return found if home.rpartition(".")[2] in NUMPY_PARTS else None


def _array_method(word: str) -> Operator | None:
    is_operator = word in ARRAY_EXTRAS or _numpy_function("numpy", word) is not None
    return _member(np.ndarray, word) if is_operator else None


NAMESPACES: dict[str, Callable[[str], Operator | None]] = {
    "torch": partial(_torch_function, "torch", ""),
    "torch.nn.functional": partial(_torch_function, "torch.nn.functional", ""),
    "torch.linalg": partial(_torch_function, "torch.linalg", "linalg_"),
    "torch.fft": partial(_torch_function, "torch.fft", "fft_"),
    "torch.special": partial(_torch_function, "torch.special", "special_"),
    "torch.sparse": partial(_torch_function, "torch.sparse", "_sparse_"),
    "torch.Tensor": _tensor_method,
    "torch.ops.aten": _aten_operator,
    "torch.nn": _layer,
    "numpy": partial(_numpy_function, "numpy"),
    "numpy.linalg": partial(_numpy_function, "numpy.linalg"),
    "numpy.fft": partial(_numpy_function, "numpy.fft"),
    "numpy.ndarray": _array_method,
}
