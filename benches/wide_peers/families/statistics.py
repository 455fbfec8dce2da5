"""Order statistics, counts, and the fitting of models."""

from ..forms import AUTODIFF, Array, Library, program


@program()
def argmax_of_five(m: Library, x: Array) -> Array:
    return x.argmax(1)


@program()
def long_sort(m: Library, x: Array) -> Array:
    return m.sort(x)


@program()
def rank_correlation(m: Library, x: Array) -> Array:
    ranks = m.to_float(m.argsort(m.argsort(x))) / x.shape[1]
    return 1 - 6 * ((ranks[:, None] - ranks) ** 2).mean(2)


@program()
def histogram(m: Library, x: Array) -> Array:
    return m.counts(m.clip(m.to_index(m.floor(x * 16 + 50)), 0, 99), 100)


# Rounding can move a point that is as near to two centres.
@program(tolerance=1e-2)
def k_means_step(m: Library, x: Array, centres: Array) -> Array:
    nearest = ((centres * centres).sum(1) - 2 * (x @ centres.T)).argmin(1)
    belongs = m.to_float(nearest[:, None] == m.arange(len(centres)))
    return belongs.T @ x / m.clip(belongs.sum(0), 1, None)[:, None]


@program()
def mixture_responsibilities(m: Library, x: Array, mean: Array, deviation: Array, share: Array) -> Array:
    z = (x[:, None] - mean) / deviation
    joint = m.log(share) - m.log(deviation).sum(1) - 0.5 * (z * z).sum(2)
    total = m.logsumexp(joint, 1)
    return m.exp(joint - total[:, None]), total.mean()


@program()
def correlation_matrix(m: Library, x: Array) -> Array:
    centred = x - x.mean(0)
    products = centred.T @ centred
    norms = m.sqrt(m.diagonal(products))
    return products / norms / norms[:, None]


@program(AUTODIFF)
def logistic_gradient(m: Library, w: Array, x: Array, y: Array) -> Array:
    def loss(w: Array) -> Array:
        z = x @ w
        return (m.log1p(m.exp(z)) - y * z).mean() + 0.01 * (w * w).sum()

    return m.loss_and_gradients(loss, w)


@program()
def kernel_density(m: Library, at: Array, samples: Array) -> Array:
    return m.exp(-2 * ((at[:, 0, None] - samples[:, 0]) ** 2 + (at[:, 1, None] - samples[:, 1]) ** 2)).mean(1)
