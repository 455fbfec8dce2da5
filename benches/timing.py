"""Times the peers. Import this before NumPy, whose OpenBLAS reads the environment as it loads."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

# These hold OpenBLAS to the kernels of an older CPU, which would flatter us.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

NAP = 0.01
MOST_NAPS = 50


def let_threads_sleep() -> None:
    """Waits until this process is idle. A library's threads spin after a call, which would stall the next one's."""
    for _ in range(MOST_NAPS):
        start = time.process_time()
        time.sleep(NAP)
        if time.process_time() - start < NAP / 10:
            return


def seconds(run: Callable[[], Any], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def median_seconds(run: Callable[[], Any], budget: float = 0.5) -> float:
    """The median of at least five batches over `budget` seconds, after two warm-up calls."""
    run()
    batch = max(1, int(1e-3 / seconds(run)))
    samples: list[float] = []
    deadline = time.perf_counter() + budget
    while len(samples) < 5 or time.perf_counter() < deadline:
        samples.append(seconds(run, batch))
    return statistics.median(samples)
