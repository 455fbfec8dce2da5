"""Sparse matrices and graph models. A form that uses a CSR matrix builds it before the timing."""

import numpy as np

from ..forms import AUTODIFF, EAGER, Array, Library, program


def from_entries(m: Library, values: Array, rows: Array, columns: Array, size: int) -> Array:
    order = np.lexsort((columns, rows))
    return m.csr(values[order], columns[order], np.searchsorted(rows[order], np.arange(size + 1)))


def prepare_gather(m: Library, values: Array, x: Array, columns: Array) -> Array:
    rows = np.arange(len(x)).repeat(values.shape[1])
    return from_entries(m, values.ravel(), rows, columns.ravel(), len(x)), m.own(x)


def prepare_scatter(m: Library, values: Array, x: Array, rows: Array, columns: Array) -> Array:
    return from_entries(m, values, rows, columns, len(x)), m.own(x)


def prepare_convolution(m: Library, x: Array, w: Array, strength: Array, sources: Array, targets: Array) -> Array:
    return from_entries(m, strength, targets, sources, len(x)), m.own(x), m.own(w)


@program()
def sparse_gather(m: Library, values: Array, x: Array, columns: Array) -> Array:
    return (values * x[columns]).sum(1)


@program(EAGER, prepare=prepare_gather)
def sparse_gather__csr(m: Library, matrix: Array, x: Array) -> Array:
    return matrix @ x


@program()
def sparse_scatter(m: Library, values: Array, x: Array, rows: Array, columns: Array) -> Array:
    return m.add_at(m.zeros_like(x), rows, values * x[columns])


@program(EAGER, prepare=prepare_scatter)
def sparse_scatter__csr(m: Library, matrix: Array, x: Array) -> Array:
    return matrix @ x


@program()
def graph_convolution(m: Library, x: Array, w: Array, strength: Array, sources: Array, targets: Array) -> Array:
    return m.relu(m.add_at(m.zeros_like(x), targets, strength[:, None] * x[sources]) @ w)


@program(EAGER, prepare=prepare_convolution)
def graph_convolution__csr(m: Library, matrix: Array, x: Array, w: Array) -> Array:
    return m.relu(matrix @ x @ w)


@program(is_in_place=True)
def scatter_eight_rows(m: Library, table: Array, updates: Array, ids: Array) -> Array:
    return m.add_at(table, ids, updates)


@program(AUTODIFF)
def neighbour_gradient(m: Library, x: Array, own: Array, other: Array, neighbours: Array) -> Array:
    def loss(x: Array, own: Array, other: Array) -> Array:
        return (m.relu(x @ own + x[neighbours].mean(1) @ other) ** 2).mean()

    return m.loss_and_gradients(loss, x, own, other)


@program()
def edge_softmax(m: Library, source: Array, target: Array, sources: Array, targets: Array) -> Array:
    score = source[sources] + target[targets]
    scores = m.exp(m.where(score > 0, score, 0.2 * score))
    return scores / m.add_at(m.zeros_like(source), targets, scores)[targets]


@program(AUTODIFF)
def factorisation_gradient(m: Library, tastes: Array, traits: Array, rating: Array, user: Array, item: Array) -> Array:
    return m.loss_and_gradients(lambda a, b: (((a[user] * b[item]).sum(1) - rating) ** 2).mean(), tastes, traits)


@program()
def triangle_count(m: Library, a: Array) -> Array:
    return (a @ a * a.T).sum(1)


@program()
def nearest_neighbours(m: Library, x: Array) -> Array:
    nearness, places = m.topk(-sum((x[:, c, None] - x[:, c]) ** 2 for c in range(3)), 6)
    return -nearness, places
