"""Operators with kernels that are right and kernels that are wrong, to judge a standard by."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F

HALF, BRAIN, SINGLE, DOUBLE = torch.float16, torch.bfloat16, torch.float32, torch.float64
FLOATS, WIDE = (HALF, BRAIN, SINGLE, DOUBLE), (BRAIN, SINGLE, DOUBLE)


class Operator(NamedTuple):
    reference: Callable
    inputs: Callable  # draws them in fp32
    right: dict = {}  # noqa: RUF012
    wrong: dict = {}  # noqa: RUF012
    dtypes: tuple = FLOATS


def normal(*shapes, scale=1.0, mean=0.0):
    return lambda: [torch.randn(shape) * scale + mean for shape in shapes]


def uniform(low, high, *shapes):
    return lambda: [torch.rand(shape) * (high - low) + low for shape in shapes]


def wide(x):
    return x if x.dtype == DOUBLE else x.float()


def looped_sum(x):
    """One term after another, as a plain C loop adds them."""
    return torch.from_numpy(wide(x).numpy().cumsum(-1)[..., -1].copy()).to(x.dtype)


def narrow_sum(x):
    total = torch.zeros_like(x[..., 0], dtype=BRAIN)
    for column in x.unbind(-1):
        total += column.to(BRAIN)
    return total.to(x.dtype)


def split_matmul(a, b):
    parts = zip(wide(a).chunk(7, 1), wide(b).chunk(7, 0), strict=True)
    return sum(x @ y for x, y in parts).to(a.dtype)


def stepwise_softmax(x):
    powers = (x - x.amax(-1, keepdim=True)).exp()
    return powers / powers.sum(-1, keepdim=True)


def layer_norm(x, correction=0, eps=1e-5):
    y = wide(x)
    variance = y.var(-1, correction=correction, keepdim=True)
    return ((y - y.mean(-1, keepdim=True)) / (variance + eps).sqrt()).to(x.dtype)


def attention(q, k, v, scale=None):
    return (q @ k.mT * (scale or q.shape[-1] ** -0.5)).softmax(-1) @ v


def gradient(function):
    def of(x, upstream):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x), x, upstream)[0]

    return of


def softmax_gradient(x, upstream):
    y, upstream = wide(x).softmax(-1), wide(upstream)
    return (y * (upstream - (y * upstream).sum(-1, keepdim=True))).to(x.dtype)


def masked(x):
    is_hidden = torch.ones_like(x, dtype=torch.bool).triu(1)
    return (x * 3).masked_fill(is_hidden, torch.finfo(HALF).min)


def softmax(*arguments, **settings):
    right = {
        "by log-sum-exp": lambda x: (wide(x) - wide(x).logsumexp(-1, True)).exp().to(x.dtype),
        "rounds each step": stepwise_softmax,
    }
    wrong = {
        "other axis": lambda x: x.softmax(0),
        "uniform": lambda x: torch.full_like(x, 1 / x.shape[-1]),
        "base 2": lambda x: (x * math.log(2)).softmax(-1),
    }
    return Operator(lambda x: x.softmax(-1), normal(*arguments, **settings), right, wrong)


def matmul(inputs, dtypes=FLOATS):
    wrong = {
        "drops a term": lambda a, b: a[:, :-1] @ b[:-1],
        "reversed": lambda a, b: a.flip(1) @ b,
    }
    return Operator(torch.mm, inputs, {"split": split_matmul}, wrong, dtypes)


def norm(inputs):
    wrong = {"large eps": lambda x: layer_norm(x, eps=wide(x).var() / 10)}
    right = {"two passes": layer_norm}
    return Operator(lambda x: F.layer_norm(x, x.shape[-1:]), inputs, right, wrong)


def total(inputs, dtypes=FLOATS):
    wrong = {"narrow total": narrow_sum, "drops a tile": lambda x: x[..., :-128].sum(-1)}
    return Operator(lambda x: x.sum(-1), inputs, {"looped": looped_sum}, wrong, dtypes)


OPERATORS = {
    "softmax": softmax((32, 1000)),
    "long softmax": softmax((2, 50257)),
    "sharp softmax": softmax((32, 200), scale=6),
    "log_softmax": Operator(
        lambda x: x.log_softmax(-1),
        normal((32, 300), scale=3),
        {"by log-sum-exp": lambda x: x - x.logsumexp(-1, True)},
        {"not normalised": lambda x: x - x.amax(-1, True)},
    ),
    "matmul": matmul(normal((48, 512), (512, 48))),
    "large matmul": matmul(uniform(-100, 100, (48, 1024), (1024, 48)), WIDE),
    "tiny matmul": matmul(normal((32, 256), (256, 32), scale=1e-12), WIDE),
    "huge matmul": matmul(normal((32, 256), (256, 32), scale=1e15), WIDE),
    "layer_norm": norm(normal((32, 768))),
    "shifted layer_norm": norm(normal((32, 768), mean=50, scale=2)),
    "short layer_norm": Operator(
        lambda x: F.layer_norm(x, x.shape[-1:]),
        normal((64, 16)),
        {"two passes": layer_norm},
        {"unbiased": lambda x: layer_norm(x, correction=1)},
    ),
    "rms_norm": Operator(
        lambda x, w: F.rms_norm(x, x.shape[-1:], w, 1e-6),
        normal((32, 512), (512,)),
        {"rounds each step": lambda x, w: x * (x * x).mean(-1, True).add(1e-6).rsqrt() * w},
        {"centred": lambda x, w: layer_norm(x) * w},
    ),
    "sum": total(normal((32, 2048))),
    "positive sum": total(uniform(0, 1, (8, 2048))),
    "tiny sum": total(normal((32, 1024), scale=1e-30), WIDE),
    "whole sum": total(uniform(0, 1, (2048,))),
    "long sum": Operator(
        lambda x: x.sum(-1),
        uniform(1, 2, (8, 20_001)),
        {"looped": looped_sum},
        {"drops a term": lambda x: x[:, :-1].sum(-1)},
        (SINGLE,),
    ),
    "cumsum": Operator(
        lambda x: x.cumsum(-1),
        normal((8, 2000)),
        {"looped": lambda x: torch.from_numpy(wide(x).numpy().cumsum(-1)).to(x.dtype)},
        {"exclusive": lambda x: x.cumsum(-1) - x},
    ),
    "variance": Operator(
        lambda x: x.var(-1),
        normal((64, 32), mean=3),
        {"two passes": lambda x: (x - x.mean(-1, True)).square().sum(-1) / 31},
        {"biased": lambda x: x.var(-1, correction=0)},
    ),
    "convolution": Operator(
        F.conv1d,
        normal((2, 16, 100), (8, 16, 5)),
        {"unfolded": lambda x, w: torch.einsum("bclk,ock->bol", x.unfold(2, 5, 1), w)},
        {"flipped": lambda x, w: F.conv1d(x, w.flip(-1))},
    ),
    "attention": Operator(
        F.scaled_dot_product_attention,
        normal(*[(2, 2, 64, 32)] * 3),
        {"rounds each step": attention},
        {"wrong scale": lambda *qkv: attention(*qkv, scale=1 / 6)},
    ),
    "stepwise attention": Operator(
        attention,
        normal(*[(2, 2, 64, 32)] * 3, scale=1.25),
        {"fused": F.scaled_dot_product_attention},
        {"wrong scale": lambda *qkv: attention(*qkv, scale=1 / 6)},
    ),
    "gelu": Operator(
        F.gelu,
        uniform(-6, 6, (4099,)),
        {"rounds each step": lambda x: x * 0.5 * (1 + (x / math.sqrt(2)).erf())},
        {"relu": F.relu, "silu": F.silu},
    ),
    "softplus": Operator(
        lambda x: F.softplus(x, threshold=50),
        uniform(-10, 10, (4099,)),
        {"plain": lambda x: (1 + x.exp()).log()},
        {"relu": F.relu},
    ),
    "sigmoid": Operator(
        torch.sigmoid,
        uniform(-10, 10, (4099,)),
        {"by tanh": lambda x: 0.5 + 0.5 * (x / 2).tanh()},
        {"clamped": lambda x: x.sigmoid() * (x > -4)},
    ),
    "exp": Operator(
        torch.exp,
        uniform(-20, 20, (4099,)),
        {"base 2": lambda x: (wide(x) * math.log2(math.e)).exp2().to(x.dtype)},
        {"0 below 1": lambda x: x.exp() * (x > 0), "saturates": lambda x: x.clamp(max=10).exp()},
    ),
    "small exp": Operator(
        torch.exp,
        uniform(-30, 0, (4099,)),
        wrong={"clamped": lambda x: x.clamp(min=-13).exp()},
        dtypes=(SINGLE, DOUBLE),
    ),
    "reciprocal": Operator(
        torch.reciprocal, normal((4099,)), {"by rsqrt": lambda x: x.abs().rsqrt() ** 2 * x.sign()}
    ),
    "multiply and add": Operator(
        torch.addcmul,
        normal(*[(20_000,)] * 3, scale=10),
        {"rounds each step": lambda a, b, c: a + b * c},
        {"no addend": lambda a, b, c: b * c},
    ),
    "subnormal product": Operator(torch.mul, normal((999,), (999,), scale=3e-3), dtypes=(HALF,)),
    "floor": Operator(torch.floor, uniform(-100, 100, (999,)), wrong={"trunc": torch.trunc}),
    "mask": Operator(masked, normal((64, 64)), wrong={"not scaled": lambda x: masked(x / 3)}),
    "solve": Operator(
        torch.linalg.solve,
        normal((64, 64), (64, 8)),
        {"by the inverse": lambda a, b: a.inverse() @ b},
        {"transposed": lambda a, b: torch.linalg.solve(a.T, b)},
        (SINGLE, DOUBLE),
    ),
    "fft": Operator(
        torch.fft.fft,
        normal((8, 250)),
        {"by the inverse": lambda x: torch.fft.ifft(x, norm="forward").conj().resolve_conj()},
        {"conjugate": lambda x: torch.fft.ifft(x, norm="forward")},
        (SINGLE, DOUBLE),
    ),
    "softmax gradient": Operator(
        gradient(lambda x: x.softmax(-1)),
        normal((32, 500), (32, 500)),
        {"fused": softmax_gradient},
        {"diagonal only": lambda x, upstream: x.softmax(-1) * upstream},
    ),
    "layer_norm gradient": Operator(
        gradient(lambda x: F.layer_norm(x, x.shape[-1:])),
        normal((32, 256), (32, 256)),
        {"two passes": gradient(layer_norm)},
        {"constant statistics": lambda x, upstream: upstream / x.std(-1, keepdim=True)},
    ),
}


def common_faults(right):
    """What may go wrong in any kernel, as outputs made from the right one."""

    def with_values(change):
        output = right.clone(memory_format=torch.contiguous_format)
        change(output.view(-1))
        return output

    largest = right.abs().nan_to_num(0, 0, 0).argmax()
    faults = {
        "zeros": torch.zeros_like(right),
        "negated": -right,
        "3% too large": right * 1.03,
        "NaN": torch.full_like(right, math.nan),
        "one NaN": with_values(lambda flat: flat[largest].fill_(math.nan)),
        "one element lost": with_values(lambda flat: flat[largest].zero_()),
    }
    if right.numel() > 64:
        faults["shifted"] = right.roll(1)
        faults["tail lost"] = with_values(lambda flat: flat[-right.numel() // 50 :].zero_())
    narrower = {DOUBLE: SINGLE, SINGLE: BRAIN, HALF: torch.float8_e5m2}.get(right.dtype)
    if narrower is not None and right.numel() > 1:  # A lone value may round well by chance.
        rounded = right.to(narrower).to(right)
        if not torch.equal(rounded, right):
            faults["computed in fewer bits"] = rounded
    return faults
