"""Filters and spectra."""

from ..forms import EAGER, Array, Library, program


@program()
def fir_filter(m: Library, x: Array, taps: Array) -> Array:
    return m.correlate(x, taps)


@program(("jax.jit",))
def fir_filter__shifts(m: Library, x: Array, taps: Array) -> Array:
    return sum(x[k : len(x) - 30 + k] * taps[k] for k in range(31))


@program()
def mel_spectrogram(m: Library, x: Array, basis: Array, bands: Array) -> Array:
    squares = (m.windows(x, 200, 80) @ basis.reshape(202, 200).T) ** 2
    return m.log((squares[:, :101] + squares[:, 101:]) @ bands + 1e-6)


@program()
def autocorrelation(m: Library, x: Array) -> Array:
    centred, count = x - x.mean(), len(x) - 49
    return m.stack([centred[lag : lag + count] @ centred[:count] for lag in range(50)]) / count


@program(("numpy",))
def autocorrelation__native(m: Library, x: Array) -> Array:
    centred = x - x.mean()
    return m.correlate(centred, centred[:-49]) / (len(x) - 49)


# torch.compile generates no code for complex numbers.
@program((*EAGER, "jax.jit"))
def demodulation(m: Library, z: Array, carrier: Array) -> Array:
    mixed = z * (m.cos(carrier) - 1j * m.sin(carrier))
    return m.angle(mixed[1:] * mixed[:-1].conj())


@program()
def moving_average(m: Library, x: Array) -> Array:
    totals = m.cumsum(x, 0)
    return (totals[60:] - totals[:-60]) / 60


@program()
def median_filter(m: Library, x: Array) -> Array:
    return m.sort(m.windows(x, 7, 1))[:, 3]
