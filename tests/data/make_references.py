"""Writes `files/real_functions.npz`: real functions at seeded doubles, computed by mpmath in 200 bits.

Each array has four rows: two operands, the nearest double to the result, and the rest in units in its last place.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.prec = 200
COUNT = 300
RNG = np.random.default_rng(0)

UNARY: dict[str, Callable[[Any], Any]] = {
    name: getattr(mp, name)
    for name in "sqrt exp expm1 ln log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf".split()
} | {
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "ln_1p": mp.log1p,
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {"pow": mp.power, "atan2": mp.atan2, "hypot": mp.hypot}
# Past 1100 these are constant or infinite, and slow to compute exactly.
FLAT_FAR_OUT = {"exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "sigmoid"}


def operand(number: int) -> float:
    """Every third is from the whole range of exponents, and the others from where functions bend or overflow."""
    if number % 3 == 0:
        return math.ldexp(RNG.uniform(-1, 1), int(RNG.integers(-1070, 1025)))
    return float(RNG.uniform(-1, 1) * RNG.choice([1, 1, 5, 40, 750]))


def column(name: str, number: int) -> list[float]:
    while True:
        x, y = operand(number), operand(1 if name == "pow" else number) if name in BINARY else 0.0
        if name in FLAT_FAR_OUT and abs(x) > 1100:
            continue
        exact = BINARY[name](mp.mpf(x), mp.mpf(y)) if name in BINARY else UNARY[name](mp.mpf(x))
        if isinstance(exact, mp.mpf):
            nearest = float(exact)
            return [x, y, nearest, float((exact - nearest) / math.ulp(nearest)) if math.isfinite(nearest) else 0.0]


if __name__ == "__main__":
    tables = {name: np.array([column(name, number) for number in range(COUNT)]).T for name in [*UNARY, *BINARY]}
    np.savez_compressed(Path(__file__).parent / "files/real_functions.npz", allow_pickle=False, **tables)
