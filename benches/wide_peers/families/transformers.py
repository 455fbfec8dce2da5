"""The parts of a transformer, and of its training."""

from ..forms import AUTODIFF, Array, Library, program


@program()
def causal_attention(m: Library, q: Array, k: Array, v: Array) -> Array:
    heads = [x.reshape(-1, 6, 48).swapaxes(0, 1) for x in (q, k, v)]
    return m.attention(*heads, is_causal=True).swapaxes(0, 1).reshape(q.shape)


@program(AUTODIFF)
def attention_gradient(m: Library, q: Array, k: Array, v: Array) -> Array:
    return m.loss_and_gradients(lambda q, k, v: (m.attention(q, k, v) ** 2).sum(), q, k, v)


@program()
def grouped_query_decoding(m: Library, k: Array, v: Array, q: Array) -> Array:
    return m.attention(q.reshape(3, 4, 72), k, v).reshape(q.shape)


@program(tolerance=1e-2)
def chopped_attention(m: Library, q: Array, k: Array, v: Array) -> Array:
    chop = m.round_to_half
    scores = chop(chop(chop(q) @ chop(k).mT) * 56**-0.5)
    return chop(chop(m.softmax(scores, -1)) @ chop(v))


@program()
def residual_rms_norm(m: Library, x: Array, residual: Array, gain: Array) -> Array:
    y = x + residual
    return y, y * (1 / m.sqrt((y * y).mean(1, keepdims=True) + 1e-6)) * gain


@program()
def swiglu(m: Library, x: Array, gate: Array, up: Array, down: Array) -> Array:
    g = x @ gate.T
    return (g * m.sigmoid(g) * (x @ up.T)) @ down.T


@program()
def rotary_embedding(m: Library, x: Array, cos: Array, sin: Array) -> Array:
    a, b, cos, sin = x[..., 0::2], x[..., 1::2], cos[:, None], sin[:, None]
    return m.stack([a * cos - b * sin, a * sin + b * cos], -1).reshape(x.shape)


@program(("torch",))
def rotary_embedding__complex(m: Library, x: Array, cos: Array, sin: Array) -> Array:
    return m.view_as_real(m.view_as_complex(x.unflatten(2, (-1, 2))) * m.complex(cos, sin)[:, None]).flatten(2)


@program(AUTODIFF)
def cross_entropy_gradient(m: Library, logits: Array, labels: Array) -> Array:
    return m.loss_and_gradients(lambda logits: m.cross_entropy(logits, labels), logits)


@program(AUTODIFF)
def layer_norm_gradient(m: Library, x: Array, gain: Array, bias: Array, target: Array) -> Array:
    return m.loss_and_gradients(lambda *inputs: ((m.layer_norm(*inputs) - target) ** 2).mean(), x, gain, bias)


@program()
def adamw(m: Library, w: Array, g: Array, mean: Array, square: Array) -> Array:
    mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
    return w * 0.999 - 0.01 * (mean / 0.65) / (m.sqrt(square / 0.01) + 1e-8), mean, square


@program()
def top_k(m: Library, logits: Array) -> Array:
    return tuple(m.topk(logits, 40))


@program()
def expert_routing(m: Library, x: Array, router: Array) -> Array:
    best, experts = m.topk(m.softmax(x @ router, 1), 2)
    return best / best.sum(1, keepdims=True), experts
