"""Loops of tiny steps. JAX compiles the whole loop, and NumPy runs it from Python."""

from ..forms import Array, Library, program

BOTH = ("numpy", "jax.jit")
TIME_STEP = 0.01
# Chaos makes rounding errors grow.
TOLERANCE = 1e-6


def lorenz_step(x: Array, _: int, m: Library) -> Array:
    def slope(x: Array) -> Array:
        return (m.roll(x, -1) - m.roll(x, 2)) * m.roll(x, 1) - x + 8

    k1 = slope(x)
    k2 = slope(x + TIME_STEP / 2 * k1)
    k3 = slope(x + TIME_STEP / 2 * k2)
    k4 = slope(x + TIME_STEP * k3)
    return x + TIME_STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@program(BOTH, tolerance=TOLERANCE)
def lorenz_96(m: Library, x: Array) -> Array:
    return m.count_up(lorenz_step, x, 0, 500, m)


@program(BOTH, tolerance=TOLERANCE)
def orbits(m: Library, x: Array, v: Array, mass: Array) -> Array:
    def step(state: tuple[Array, Array], _: int) -> tuple[Array, Array]:
        x, v = state
        d = x - x[:, None]
        r2 = (d * d).sum(2) + 0.1
        v = v + TIME_STEP * (d * (mass / (r2 * m.sqrt(r2)))[:, :, None]).sum(1)
        return x + TIME_STEP * v, v

    return m.count_up(step, (x, v), 0, 700)[0]


@program(BOTH)
def echo_state(m: Library, h: Array, w: Array, bias: Array) -> Array:
    return m.count_up(lambda h, _: 0.99 * h + 0.01 * m.tanh(w @ h + bias), h, 0, 900)


@program(BOTH)
def gradient_descent(m: Library, w: Array, x: Array, y: Array) -> Array:
    return m.count_up(lambda w, _: w - 0.002 * 2 / len(x) * ((x @ w - y) @ x), w, 0, 600)


@program(("jax.jit",), tolerance=TOLERANCE)
def trajectory_gradient(m: Library, start: Array) -> Array:
    return m.loss_and_gradients(lambda x: (m.count_up(lorenz_step, x, 0, 200, m) ** 2).sum(), start)


@program(("jax.jit",), tolerance=TOLERANCE)
def compiled_gradient(m: Library, start: Array) -> Array:
    return trajectory_gradient(m, start)[1]
