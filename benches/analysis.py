"""Times the factorisations and the Fourier transform in fp16, beside the same algorithms in NumPy, in one run.

python benches/analysis.py

NumPy computes each operation in float32 and casts its result to float16.
"""

import subprocess
from functools import partial
from pathlib import Path

from timing import let_threads_sleep, seconds

# isort: split
import numpy as np

SIZE, SIGNAL = 500, 1 << 16
RNG = np.random.default_rng(0)


def cast(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float16).astype(np.float32)


def lu(a: np.ndarray) -> None:
    for k in range(len(a)):
        pivot = k + int(np.abs(a[k:, k]).argmax())
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] = cast(a[k + 1 :, k] / a[k, k])
        a[k + 1 :, k + 1 :] = cast(a[k + 1 :, k + 1 :] - cast(np.outer(a[k + 1 :, k], a[k, k + 1 :])))


def cholesky(a: np.ndarray) -> None:
    for k in range(len(a)):
        a[k:, k] = cast(a[k:, k] / cast(np.sqrt(a[k, k])))
        a[k + 1 :, k + 1 :] = cast(a[k + 1 :, k + 1 :] - cast(np.outer(a[k + 1 :, k], a[k + 1 :, k])))


def reflect(a: np.ndarray, v: np.ndarray, tau: np.ndarray) -> None:
    # A sum down the columns in float16 rounds each partial sum.
    weights = cast(tau * (v[:, None] * a).astype(np.float16).sum(axis=0))
    a[:] = cast(a - cast(np.outer(v, weights)))


def qr(a: np.ndarray) -> None:
    reflections, q = [], np.eye(len(a), dtype=np.float32)
    for k in range(len(a)):
        x = a[k:, k]
        largest = np.abs(x).max()
        length = cast(largest * cast(np.sqrt((cast(x / largest) ** 2).astype(np.float16).cumsum()[-1])))
        beta = -np.copysign(length, x[0])
        v = np.concatenate([np.ones(1, np.float32), cast(x[1:] / cast(x[0] - beta))])
        reflections.append((v, cast(cast(beta - x[0]) / beta)))
        reflect(a[k:, k:], *reflections[k])
    for k in reversed(range(len(a))):
        reflect(q[k:, k:], *reflections[k])


def fft(x: np.ndarray) -> None:
    def rounded(z: np.ndarray) -> np.ndarray:
        return cast(np.ascontiguousarray(z, np.complex64).view(np.float32)).view(np.complex64)

    state = rounded(x)[None]
    while state.shape[1] > 1:
        even, odd = np.split(state, 2, axis=1)
        odd = rounded(rounded(np.exp(-1j * np.pi * np.arange(len(state)) / len(state)))[:, None] * odd)
        state = np.vstack([rounded(even + odd), rounded(even - odd)])


def main() -> None:
    command = ["cargo", "run", "--quiet", "--release", "-p", "dimprec-benches", "--bin", "analysis"]
    let_threads_sleep()
    rows = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(rows)
    ours = {(name, kind): float(time) for name, kind, time in map(str.split, rows.splitlines())}
    a = RNG.standard_normal((SIZE, SIZE), np.float32)
    signal = RNG.standard_normal(SIGNAL) + 1j * RNG.standard_normal(SIGNAL)
    definite = a + a.T + 100 * np.eye(SIZE, dtype=np.float32)
    for job, operand in [(lu, cast(a)), (cholesky, cast(definite)), (qr, cast(a)), (fft, signal)]:
        peer, own = seconds(partial(job, operand)), ours[job.__name__, "first_fp16"]
        print(f"{job.__name__}: NumPy {peer * 1e3:.1f} ms; dimprec {own * 1e3:.1f} ms, {peer / own:.1f} times as fast")


if __name__ == "__main__":
    main()
