"""PyTorch, with the step of each loop compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from . import on_torch

compiled = cache(torch.compile)


def __getattr__(name: str) -> Any:
    return getattr(on_torch, name)


def scan(step: Callable, state: Any, xs: Any, *constants: Any) -> Any:
    return on_torch.scan(compiled(step), state, xs, *constants)


def count_up(step: Callable, state: Any, start: int, stop: int, *constants: Any) -> Any:
    return on_torch.count_up(compiled(step), state, start, stop, *constants)
