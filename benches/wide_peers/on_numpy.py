"""NumPy, with what the programs need beyond the names that the libraries share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view

from .forms import Array

einsum = partial(np.einsum, optimize=True)


def __getattr__(name: str) -> Any:
    return getattr(np, name)


def own(array: np.ndarray) -> Array:
    return array.copy()


def csr(values: np.ndarray, columns: np.ndarray, starts: np.ndarray) -> Array:
    return scipy.sparse.csr_array((values, columns.astype(np.int32), starts.astype(np.int32)), (len(starts) - 1,) * 2)


def to_index(x: Array) -> Array:
    return x.astype(np.int64)


def to_float(x: Array) -> Array:
    return x.astype(np.float32)


def round_to_half(x: Array) -> Array:
    return x.astype(np.float16).astype(np.float32)


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def logsumexp(x: Array, axis: int) -> Array:
    top = x.max(axis, keepdims=True)
    return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)


def attention(q: Array, k: Array, v: Array, is_causal: bool = False) -> Array:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return softmax(np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf) if is_causal else scores, -1) @ v


def topk(x: Array, k: int) -> tuple[Array, Array]:
    best = np.argpartition(x, -k)[:, -k:]
    places = np.take_along_axis(best, np.argsort(-np.take_along_axis(x, best, 1)), 1)
    return np.take_along_axis(x, places, 1), places


def windows(x: Array, size: int, step: int) -> Array:
    return sliding_window_view(x, size)[::step]


def conv2d(x: Array, w: Array, stride: int = 1, padding: int = 0) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)]) if padding else x
    return einsum("ncijpq,ocpq->noij", sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::stride, ::stride], w)


def pad_by_one(x: Array) -> Array:
    return np.pad(x, 1)


def add_at(target: Array, ids: Array, values: Array) -> Array:
    np.add.at(target, ids, values)
    return target


def set_at(target: Array, index: int, values: Array) -> Array:
    target[index] = values
    return target


def counts(ids: Array, bins: int) -> Array:
    return np.bincount(ids, minlength=bins)


def scan(step: Callable, state: Any, xs: Any, *constants: Any) -> Any:
    for x in xs:
        state = step(state, x, *constants)
    return state


def count_up(step: Callable, state: Any, start: int, stop: int, *constants: Any) -> Any:
    return scan(step, state, range(start, stop), *constants)
