"""Convolutional networks and image processing."""

from functools import reduce

from ..forms import AUTODIFF, COMPILED, EAGER, Array, Library, program


@program(AUTODIFF)
def convolution_gradient(m: Library, x: Array, w: Array) -> Array:
    return m.loss_and_gradients(lambda x, w: (m.conv2d(x, w) ** 2).mean(), x, w)


@program(("torch", *COMPILED))
def depthwise_convolution(m: Library, x: Array, w: Array) -> Array:
    return m.conv2d(x, w[:, None])


@program(("numpy", "jax.jit"))
def depthwise_convolution__shifts(m: Library, x: Array, w: Array) -> Array:
    return sum(x[..., p : p + 28, q : q + 28] * w[:, p, q, None, None] for p in range(3) for q in range(3))


@program(("torch", "torch.compile"))
def max_pool(m: Library, x: Array) -> Array:
    return m.max_pool2d(x, 3, 2)


@program(("numpy", "jax.jit"))
def max_pool__shifts(m: Library, x: Array) -> Array:
    return reduce(m.maximum, [x[..., p : p + 43 : 2, q : q + 43 : 2] for p in range(3) for q in range(3)])


@program()
def padded_convolution(m: Library, x: Array, w: Array, bias: Array) -> Array:
    return m.relu(m.conv2d(x, w, padding=1) + bias[:, None, None])


@program(("torch", "torch.compile"))
def batch_norm(m: Library, x: Array, gain: Array, bias: Array) -> Array:
    return m.nn.functional.batch_norm(x, None, None, gain, bias, training=True)


@program(("numpy", "jax.jit"))
def batch_norm__moments(m: Library, x: Array, gain: Array, bias: Array) -> Array:
    mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
    return (x - mean) * (gain[:, None, None] / m.sqrt(variance + 1e-5)) + bias[:, None, None]


@program()
def bilinear_warp(m: Library, image: Array, flow: Array) -> Array:
    places, last = m.to_float(m.arange(len(image))), len(image) - 1
    y, x = places[:, None] + flow[0], places + flow[1]
    down, right = y - m.floor(y), x - m.floor(x)
    top, bottom = [m.clip(m.to_index(m.floor(y)) + k, 0, last) for k in (0, 1)]
    near, far = [m.clip(m.to_index(m.floor(x)) + k, 0, last) for k in (0, 1)]
    upper = image[top, near] * (1 - right) + image[top, far] * right
    lower = image[bottom, near] * (1 - right) + image[bottom, far] * right
    return upper * (1 - down) + lower * down


@program(("torch",))
def bilinear_warp__native(m: Library, image: Array, flow: Array) -> Array:
    places = m.arange(len(image))
    grid = m.stack([places + flow[1], places[:, None] + flow[0]], -1) * (2 / (len(image) - 1)) - 1
    return m.nn.functional.grid_sample(image[None, None], grid[None], padding_mode="border", align_corners=True)[0, 0]


@program()
def patch_embedding(m: Library, x: Array, w: Array, position: Array) -> Array:
    return m.conv2d(x, w, stride=14).reshape(-1, 96, 36).mT + position


@program((*EAGER, "jax.jit"))
def patch_embedding__einsum(m: Library, x: Array, w: Array, position: Array) -> Array:
    return m.einsum("ncipjq,fcpq->nijf", x.reshape(-1, 3, 6, 14, 6, 14), w).reshape(-1, 36, 96) + position


@program()
def sobel_edges(m: Library, image: Array, luma: Array) -> Array:
    gray = image[..., 0] * luma[0] + image[..., 1] * luma[1] + image[..., 2] * luma[2]
    across, down = gray[:, 2:] - gray[:, :-2], gray[2:] - gray[:-2]
    by_x = across[:-2] + 2 * across[1:-1] + across[2:]
    by_y = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return m.sqrt(by_x * by_x + by_y * by_y)


@program()
def box_overlaps(m: Library, a: Array, b: Array) -> Array:
    def overlap(c: int) -> Array:
        high = m.minimum((a[:, 0, c] + a[:, 1, c])[:, None], b[:, 0, c] + b[:, 1, c])
        return m.relu(high - m.maximum(a[:, 0, c, None], b[:, 0, c]))

    shared = overlap(0) * overlap(1)
    return shared / ((a[:, 1, 0] * a[:, 1, 1])[:, None] + b[:, 1, 0] * b[:, 1, 1] - shared)
