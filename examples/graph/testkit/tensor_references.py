"""What the operators on plain tensors must give, by PyTorch. The operators use NumPy."""

import torch


def typed(function):
    """With the arguments in `dtype`, if there is one. The second may be a constant, `b`."""

    def call(*tensors, dtype=None, b=None, **options):
        if dtype is not None:
            tensors = [tensor.to(getattr(torch, dtype)) for tensor in tensors]
        return function(*tensors, *([] if b is None else [torch.tensor(b)]), **options)

    return call


def divide(a, b):
    """As in NumPy, integers give float64."""
    return torch.divide(a if a.is_floating_point() else a.double(), b)


def total(x, axis=None, keepdims=False):
    return x.sum(axis, keepdim=keepdims)


def transpose(x, axes=None, layout=None):
    return x.permute(axes) if axes else x.movedim(*((-1, -3) if "CH" in layout else (-3, -1)))


ELEMENTWISE = "add subtract multiply minimum maximum negative sqrt square"
FUNCTIONS = {
    **{name: typed(getattr(torch, name)) for name in ELEMENTWISE.split()},
    "divide": typed(divide),
    "cast": typed(torch.clone),
    "sum": typed(total),
    "count": lambda x, axis=None: total(torch.ones_like(x, dtype=torch.int64), axis).max(),
    "add_all": typed(lambda *items: sum(items)),
    "stack": lambda *items: torch.stack(items),
    "reshape": torch.reshape,
    "transpose": transpose,
    "operator": lambda x, axis: x.cumsum(axis),
}
