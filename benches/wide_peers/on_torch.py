"""PyTorch, with what the programs need beyond the names that the libraries share."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from .forms import Array
from .on_numpy import count_up, scan, set_at  # noqa: F401 (they are the same here)

warnings.filterwarnings("ignore", "Sparse")


def __getattr__(name: str) -> Any:
    return getattr(torch, name)


def own(array: np.ndarray) -> Array:
    return torch.tensor(array)


def csr(values: np.ndarray, columns: np.ndarray, starts: np.ndarray) -> Array:
    return torch.sparse_csr_tensor(own(starts).int(), own(columns).int(), own(values), (len(starts) - 1,) * 2)


def to_index(x: Array) -> Array:
    return x.long()


def to_float(x: Array) -> Array:
    return x.float()


def round_to_half(x: Array) -> Array:
    return x.half().float()


def sort(x: Array) -> Array:
    return x.sort().values


def attention(q: Array, k: Array, v: Array, is_causal: bool = False) -> Array:
    # The fused kernel needs a batch axis.
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=is_causal)[0]


def cross_entropy(logits: Array, labels: Array) -> Array:
    return F.cross_entropy(logits, labels)


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    return F.layer_norm(x, gain.shape, gain, bias)


def windows(x: Array, size: int, step: int) -> Array:
    return x.unfold(0, size, step)


def correlate(x: Array, taps: Array) -> Array:
    return F.conv1d(x[None, None], taps[None, None])[0, 0]


def conv2d(x: Array, w: Array, stride: int = 1, padding: int = 0) -> Array:
    return F.conv2d(x, w, stride=stride, padding=padding, groups=x.shape[1] // w.shape[1])


def pad_by_one(x: Array) -> Array:
    return F.pad(x, (1, 1, 1, 1))


def add_at(target: Array, ids: Array, values: Array) -> Array:
    return target.index_add_(0, ids, values)


def counts(ids: Array, bins: int) -> Array:
    if torch.compiler.is_compiling():
        return add_at(ids.new_zeros(bins), ids, torch.ones_like(ids))
    return torch.bincount(ids, minlength=bins)


def loss_and_gradients(loss: Callable, *inputs: Array) -> tuple[Array, ...]:
    # The compiler makes one graph of `torch.func`, which costs more than autograd when it runs eagerly.
    if torch.compiler.is_compiling():
        gradients, value = torch.func.grad_and_value(loss, tuple(range(len(inputs))))(*inputs)
        return value, *gradients
    variables = [x.detach().requires_grad_() for x in inputs]
    value = loss(*variables)
    return value.detach(), *torch.autograd.grad(value, variables)
