"""The register of programs. A program has one or more forms, and its fastest form on any library counts."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# An array of any of the libraries.
Array = Any
# One of the modules `on_numpy`, `on_torch` and `on_jax`: the library's own names, and a few that they add.
Library = Any

EAGER = ("numpy", "torch")
COMPILED = ("torch.compile", "jax.jit")
AUTODIFF = ("torch", *COMPILED)


@dataclass(frozen=True)
class Form:
    function: Callable
    # Tells a further form from the first.
    label: str
    libraries: tuple[str, ...]
    # torch.compile would unroll its loop, so it compiles the step alone.
    has_loop: bool
    # It updates its first input, and returns it.
    is_in_place: bool
    # Turns the NumPy inputs into its own, before the timing.
    prepare: Callable | None
    # The largest error over the largest value, where the dtype's own will not do.
    tolerance: float | None


FORMS: dict[str, list[Form]] = defaultdict(list)


def program(
    on: tuple[str, ...] = EAGER + COMPILED,
    *,
    has_loop: bool = False,
    is_in_place: bool = False,
    prepare: Callable | None = None,
    tolerance: float | None = None,
) -> Callable[[Callable], Callable]:
    """Registers `NAME(library, *inputs)`, or a further form `NAME__LABEL`."""

    def register(function: Callable) -> Callable:
        name, _, label = function.__name__.partition("__")
        FORMS[name].append(Form(function, label, on, has_loop, is_in_place, prepare, tolerance))
        return function

    return register
