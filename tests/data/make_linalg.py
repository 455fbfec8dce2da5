"""Writes `files/linalg.npz`: seeded matrices and signals, and what NumPy and SciPy make of them."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg

RNG = np.random.default_rng(0)


def conditioned(rows: int, columns: int, condition: float) -> np.ndarray:
    u, _, vh = np.linalg.svd(RNG.standard_normal((rows, columns)), full_matrices=False)
    return u * np.geomspace(1, 1 / condition, len(vh)) @ vh


MATRICES = {
    "well": conditioned(13, 13, 10),
    "ill": conditioned(12, 12, 1e6),
    "tall": conditioned(17, 6, 1e3),
    "wide": conditioned(5, 11, 1e3),
    "complex": RNG.standard_normal((7, 7)) + 1j * RNG.standard_normal((7, 7)),
}

arrays: dict[str, Any] = {}
for name, a in MATRICES.items():
    gram = a.conj().T @ a if len(a) >= len(a.T) else a @ a.conj().T
    results = {"a": a, "gram": gram, "cholesky": np.linalg.cholesky(gram), "eigh": np.linalg.eigvalsh(gram)}
    results |= dict(zip("qr", np.linalg.qr(a), strict=True)) | {"svd": np.linalg.svd(a, compute_uv=False)}
    if name != "complex":  # LAPACK measures a complex pivot in another way.
        results["u"] = scipy.linalg.lu(a)[2]
    if len(a) == len(a.T):
        results["solve"] = np.linalg.solve(a, a[0])
        results["upper"] = scipy.linalg.solve_triangular(results["r"], a[0])
    arrays |= {f"{name}.{key}": value for key, value in results.items()}
for size in [1, 2, 12, 67, 360]:
    x = RNG.standard_normal(size) + 1j * RNG.standard_normal(size)
    arrays[f"fft.{size}"] = np.stack([x, np.fft.fft(x), np.fft.ifft(x)])
np.savez(Path(__file__).parent / "files" / "linalg.npz", **arrays)
