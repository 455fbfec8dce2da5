"""Dynamic programming and fixed points, with steps that are not tiny."""

from ..forms import COMPILED, EAGER, Array, Library, program


def viterbi_step(best: Array, emitted: Array, m: Library, transition: Array) -> Array:
    return m.amax(best[:, :, None] + transition, 1) + emitted


@program(has_loop=True)
def viterbi(m: Library, emission: Array, transition: Array, start: Array) -> Array:
    return m.scan(viterbi_step, start, emission, m, transition)


def shorten_through(d: Array, k: int, m: Library) -> Array:
    return m.minimum(d, d[:, k][:, None] + d[k])


@program(has_loop=True)
def floyd_warshall(m: Library, lengths: Array) -> Array:
    return m.count_up(shorten_through, lengths, 0, len(lengths), m)


def forward_step(belief: Array, emitted: Array, m: Library, transition: Array) -> Array:
    return m.logsumexp(belief[:, :, None] + transition, 1) + emitted


@program(has_loop=True)
def hidden_markov_forward(m: Library, emission: Array, transition: Array, start: Array) -> Array:
    return m.scan(forward_step, start, emission, m, transition)


CAPACITY = 30_000


def offer_item(best: Array, k: int, m: Library, worth: Array, weight: Array) -> Array:
    left = m.arange(CAPACITY) - weight[k]
    return m.where(left >= 0, m.maximum(best, best[m.clip(left, 0, None)] + worth[k]), best)


@program(COMPILED, has_loop=True)
def knapsack(m: Library, worth: Array, weight: Array) -> Array:
    return m.count_up(offer_item, m.zeros(CAPACITY, dtype=worth.dtype), 0, len(worth), m, worth, weight)


@program(EAGER)
def knapsack__slices(m: Library, worth: Array, weight: Array) -> Array:
    best = m.zeros(CAPACITY, dtype=worth.dtype)
    for gain, load in zip(worth.tolist(), weight.tolist(), strict=True):
        best[load:] = m.maximum(best[load:], best[: CAPACITY - load] + gain)
    return best


@program()
def value_iteration(m: Library, chance: Array, reward: Array, value: Array, successor: Array) -> Array:
    quality = reward + 0.95 * (chance * value[successor]).sum(2)
    return m.amax(quality, 1), quality.argmax(1)


def balance(g: Array, _: int, m: Library, cost: Array) -> Array:
    f = -m.logsumexp(g - cost, 1)
    return -m.logsumexp(f[:, None] - cost, 0)


@program(has_loop=True)
def sinkhorn(m: Library, cost: Array, start: Array) -> Array:
    return m.count_up(balance, start, 0, 5, m, cost)
