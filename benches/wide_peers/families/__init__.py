"""The peers of the files of the same names in `wide/families/`."""

from . import dynamic, graphs, loops, networks, physics, recurrent, signals, statistics, transformers, vision  # noqa: F401
