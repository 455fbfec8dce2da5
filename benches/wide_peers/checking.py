"""Readies each form of a program on each library, and compares its results with ours."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

from . import families, on_compiled_steps, on_jax, on_numpy, on_torch  # noqa: F401 (importing registers the families)
from .forms import FORMS, Form

Run = Callable[[], Any]

TOLERANCES = {"float32": 1e-3, "complex64": 1e-3, "float64": 1e-10}
# The share of indices that may differ, since rounding can break a near tie either way.
TIES = 1e-3

jax.config.update("jax_enable_x64", True)


def donating(function: Callable, arrays: list[Any]) -> Run:
    compiled = jax.jit(function, donate_argnums=0)

    def run() -> Any:
        arrays[0] = compiled(*arrays).block_until_ready()
        return arrays[0]

    return run


def ready(form: Form, library: str, inputs: list[np.ndarray]) -> Run:
    module: Any = {"numpy": on_numpy, "jax.jit": on_jax}.get(library, on_torch)
    arrays = list(form.prepare(module, *inputs)) if form.prepare else [module.own(array) for array in inputs]
    function = partial(form.function, module)
    if library == "jax.jit":
        if form.is_in_place:
            return donating(function, arrays)
        compiled = jax.jit(function)
        return lambda: jax.block_until_ready(compiled(*arrays))
    if library != "torch.compile":
        return partial(function, *arrays)
    if form.has_loop:
        return partial(form.function, on_compiled_steps, *arrays)
    return partial(torch.compile(form.function, dynamic=False), module, *arrays)


def compare(results: Any, ours: list[np.ndarray], tolerance: float | None) -> None:
    results = results if isinstance(results, tuple) else (results,)
    for number, (result, own) in enumerate(zip(results, ours, strict=True)):
        theirs = np.asarray(result)
        if theirs.shape != own.shape:
            raise ValueError(f"result {number} has shape {theirs.shape}, and ours {own.shape}")
        if own.dtype.kind == "i":
            error, allowed = np.mean(theirs != own), TIES
        elif theirs.dtype != own.dtype:
            raise ValueError(f"result {number} is {theirs.dtype}, and ours {own.dtype}")
        else:
            error, allowed = np.abs(theirs - own).max() / np.abs(own).max(), tolerance or TOLERANCES[own.dtype.name]
        if not error <= allowed:
            raise ValueError(f"result {number} differs from ours by {error:.2g}")


def checked_peers(name: str, saved: Path, libraries: Sequence[str]) -> tuple[dict[str, Run], list[str]]:
    """The peers that give the results in `saved`, and what is wrong with the others."""
    with np.load(saved) as arrays:
        inputs, ours = [
            [arrays[f"{role}_{number}"] for number in range(sum(key.startswith(role) for key in arrays))]
            for role in ("input", "result")
        ]
    torch.compiler.reset()
    peers: dict[str, Run] = {}
    faults = [] if FORMS[name] else ["it has no peer"]
    for form in FORMS[name]:
        for library in form.libraries:
            if library not in libraries:
                continue
            peer = f"{library}/{form.label}" if form.label else library
            try:
                run = ready(form, library, inputs)
                compare(run(), ours, form.tolerance)
                peers[peer] = run
            except Exception as error:
                faults.append(f"{peer}: {error}")
    return peers, faults
