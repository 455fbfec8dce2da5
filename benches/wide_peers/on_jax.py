"""JAX, with what the programs need beyond the names that the libraries share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import logsumexp, relu, sigmoid, softmax  # noqa: F401 (the programs use them)

from .forms import Array


def __getattr__(name: str) -> Any:
    return getattr(jnp, name)


def own(array: np.ndarray) -> Array:
    # JAX's own indices have 32 bits.
    return jnp.array(array, jnp.int32 if array.dtype == np.int64 else None)


def to_index(x: Array) -> Array:
    return x.astype(jnp.int32)


def to_float(x: Array) -> Array:
    return x.astype(jnp.float32)


def round_to_half(x: Array) -> Array:
    return x.astype(jnp.float16).astype(jnp.float32)


def attention(q: Array, k: Array, v: Array, is_causal: bool = False) -> Array:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    return softmax(jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf) if is_causal else scores, -1) @ v


def cross_entropy(logits: Array, labels: Array) -> Array:
    return (logsumexp(logits, 1) - jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]).mean()


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-5) * gain + bias


def topk(x: Array, k: int) -> tuple[Array, Array]:
    values, places = lax.top_k(x, k)
    return values, places


def windows(x: Array, size: int, step: int) -> Array:
    return jax.vmap(lambda start: lax.dynamic_slice(x, (start,), (size,)))(jnp.arange(0, len(x) - size + 1, step))


def conv2d(x: Array, w: Array, stride: int = 1, padding: int = 0) -> Array:
    groups = x.shape[1] // w.shape[1]
    return lax.conv_general_dilated(x, w, (stride, stride), [(padding, padding)] * 2, feature_group_count=groups)


def pad_by_one(x: Array) -> Array:
    return jnp.pad(x, 1)


def add_at(target: Array, ids: Array, values: Array) -> Array:
    return target.at[ids].add(values)


def set_at(target: Array, index: int, values: Array) -> Array:
    return target.at[index].set(values)


def counts(ids: Array, bins: int) -> Array:
    return jnp.bincount(ids, length=bins)


def scan(step: Callable, state: Any, xs: Any, *constants: Any) -> Any:
    return lax.scan(lambda state, x: (step(state, x, *constants), None), state, xs)[0]


def count_up(step: Callable, state: Any, start: int, stop: int, *constants: Any) -> Any:
    return lax.fori_loop(start, stop, lambda k, state: step(state, k, *constants), state)


def loss_and_gradients(loss: Callable, *inputs: Array) -> tuple[Array, ...]:
    value, gradients = jax.value_and_grad(loss, tuple(range(len(inputs))))(*inputs)
    return value, *gradients
