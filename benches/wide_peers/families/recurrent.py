"""Recurrences, and steps of training."""

from ..forms import AUTODIFF, Array, Library, program


def elman_step(h: Array, x: Array, m: Library, w: Array) -> Array:
    return m.tanh(h @ w + x)


@program(AUTODIFF, has_loop=True)
def recurrence_gradient(m: Library, xs: Array, w: Array, start: Array) -> Array:
    return m.loss_and_gradients(lambda xs, w: (m.scan(elman_step, start, xs, m, w) ** 2).sum(), xs, w)


@program()
def lstm_cell(m: Library, x: Array, h: Array, c: Array, w: Array, u: Array, bias: Array) -> Array:
    z = (x @ w.T + h @ u.T + bias).reshape(len(x), 4, -1)
    cell = m.sigmoid(z[:, 1]) * c + m.sigmoid(z[:, 0]) * m.tanh(z[:, 2])
    return m.sigmoid(z[:, 3]) * m.tanh(cell), cell


@program(("torch",))
def lstm_cell__native(m: Library, x: Array, h: Array, c: Array, w: Array, u: Array, bias: Array) -> Array:
    return m.lstm_cell(x, (h, c), w, u, bias)


def gru_step(h: Array, x: Array, m: Library, w: Array, u: Array) -> Array:
    a, b = (x @ w.T).reshape(len(h), 3, -1), (h @ u.T).reshape(len(h), 3, -1)
    reset, update = m.sigmoid(a[:, 0] + b[:, 0]), m.sigmoid(a[:, 1] + b[:, 1])
    return (1 - update) * m.tanh(a[:, 2] + reset * b[:, 2]) + update * h


@program(has_loop=True)
def gru_sequence(m: Library, xs: Array, start: Array, w: Array, u: Array) -> Array:
    return m.scan(gru_step, start, xs, m, w, u)


@program(("torch",))
def gru_sequence__native(m: Library, xs: Array, start: Array, w: Array, u: Array) -> Array:
    """What `nn.GRU` calls."""
    options = {"dropout": 0.0, "train": False, "bidirectional": False, "batch_first": False}
    return m.gru(xs, start[None], [w, u], has_biases=False, num_layers=1, **options)[1][0]


# torch.compile unrolls this gradient along the row, and had not finished compiling it after minutes.
@program(("torch", "jax.jit"))
def cumprod_gradient(m: Library, discount: Array, reward: Array) -> Array:
    return m.loss_and_gradients(lambda discount: (m.cumprod(discount, 1) * reward).sum(), discount)


@program(AUTODIFF)
def stack_gradient(m: Library, x: Array, target: Array) -> Array:
    def loss(x: Array) -> Array:
        return ((m.stack([m.sin(x * (k / 10)) for k in range(1, len(target) + 1)]) - target) ** 2).mean()

    return m.loss_and_gradients(loss, x)


@program()
def linear_attention(m: Library, q: Array, k: Array, v: Array) -> Array:
    state = m.cumsum(k[:, :, None] * v[:, None], 0)
    return m.einsum("tf,tfe->te", q, state) / (q * m.cumsum(k, 0)).sum(1, keepdims=True)


def halve_row_above(a: Array, k: int, m: Library) -> Array:
    return m.set_at(a, k, a[k - 1] * 0.5)


@program(has_loop=True, is_in_place=True)
def row_loop(m: Library, a: Array) -> Array:
    return m.count_up(halve_row_above, a, 1, len(a), m)


@program(AUTODIFF)
def momentum_step(m: Library, x: Array, y: Array, w1: Array, w2: Array, speed1: Array, speed2: Array) -> Array:
    _, g1, g2 = m.loss_and_gradients(lambda w1, w2: ((m.tanh(x @ w1) @ w2 - y) ** 2).mean(), w1, w2)
    speed1, speed2 = 0.9 * speed1 + g1, 0.9 * speed2 + g2
    return w1 - 0.1 * speed1, w2 - 0.1 * speed2, speed1, speed2


@program()
def adafactor_step(m: Library, g: Array, w: Array, by_row: Array, by_column: Array) -> Array:
    squares = g * g
    row, column = 0.9 * by_row + 0.1 * squares.mean(1), 0.9 * by_column + 0.1 * squares.mean(0)
    update = g * ((row / row.mean()) ** -0.5)[:, None] * column**-0.5
    return w - 0.1 / m.clip(m.sqrt((update * update).mean()), 1, None) * update, row, column
