"""Partial differential equations and particles."""

from ..forms import Array, Library, program


def periodic_laplacian(m: Library, u: Array) -> Array:
    return sum((m.roll(u, shift, axis) for axis in range(u.ndim) for shift in (1, -1)), -2 * u.ndim * u)


@program()
def periodic_stencil(m: Library, u: Array) -> Array:
    return u + 0.1 * periodic_laplacian(m, u)


@program()
def double_functions(m: Library, x: Array) -> Array:
    return m.sin(x) * m.exp(-x) + m.log(x)


@program()
def wave_step(m: Library, u: Array, before: Array, speed: Array) -> Array:
    near = u[1:-3, 2:-2] + u[3:-1, 2:-2] + u[2:-2, 1:-3] + u[2:-2, 3:-1]
    far = u[:-4, 2:-2] + u[4:, 2:-2] + u[2:-2, :-4] + u[2:-2, 4:]
    return 2 * u[2:-2, 2:-2] - before + speed * speed * ((16 * near - far) / 12 - 5 * u[2:-2, 2:-2])


@program()
def lennard_jones(m: Library, x: Array) -> Array:
    apart = x[:, None] - x
    d = apart - 10 * m.round(apart / 10)
    r2 = (d * d).sum(2, keepdims=True) + 0.8
    inverse6 = 1 / (r2 * r2 * r2)
    return (m.where(r2 < 16, 24 * inverse6 * (2 * inverse6 - 1) / r2, 0) * d).sum(1)


@program()
def burgers_step(m: Library, u: Array) -> Array:
    left, right = u[:-1], u[1:]
    flux = 0.25 * (left * left + right * right) - 0.5 * m.maximum(abs(left), abs(right)) * (right - left)
    return u[1:-1] - 0.1 * (flux[1:] - flux[:-1])


@program()
def gray_scott(m: Library, u: Array, v: Array) -> Array:
    reaction = u * v * v
    spread_u, spread_v = periodic_laplacian(m, u), periodic_laplacian(m, v)
    return u + 0.16 * spread_u - reaction + 0.035 * (1 - u), v + 0.08 * spread_v + reaction - 0.1 * v


@program()
def lattice_boltzmann(m: Library, f: Array) -> Array:
    density = f.sum((0, 1))
    u, v = (f[2].sum(0) - f[0].sum(0)) / density, (f[:, 2].sum(0) - f[:, 0].sum(0)) / density
    still = 1 - 1.5 * (u * u + v * v)

    def moved(a: int, b: int) -> Array:
        own, along = f[a + 1, b + 1], a * u + b * v
        rest = (4 - 3 * abs(a)) * (4 - 3 * abs(b)) / 36 * density * (still + 3 * along + 4.5 * along * along)
        return m.roll(own + 1.2 * (rest - own), (a, b), (0, 1))

    return m.stack([moved(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)]).reshape(f.shape)


@program()
def charge_deposit(m: Library, charge: Array, x: Array) -> Array:
    cell, beyond = m.to_index(m.floor(x)), x - m.floor(x)
    grid = m.add_at(m.zeros(1000, dtype=x.dtype), cell, charge * (1 - beyond))
    return m.add_at(grid, cell + 1, charge * beyond)


@program()
def conjugate_gradient_step(m: Library, p: Array, r: Array, x: Array) -> Array:
    padded = m.pad_by_one(p)
    applied = 4 * p - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]
    before = r.ravel() @ r.ravel()
    step = before / (p.ravel() @ applied.ravel())
    residual = r - step * applied
    return residual + residual.ravel() @ residual.ravel() / before * p, residual, x + step * p
