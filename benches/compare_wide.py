"""Checks the programs of `wide/` against their peers, times both sides, and prints the ratios.

    python benches/compare_wide.py [--held-back] [--check] [--small | --large] [--binary PATH] [NAME ...]

A ratio is the fastest peer's time over ours. Every peer runs on the inputs that we ran on, and must give our results.
The two sides of a case are timed back to back, so that they meet the same machine. The loops of tiny steps come last,
and stand outside the means.
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from timing import let_threads_sleep, median_seconds, seconds

BUDGET = 0.1
# A peer that takes this many times as long as the best is timed once.
HOPELESS = 20
SIZES = ("small", "large")
LIBRARIES = ("numpy", "torch", "torch.compile", "jax.jit")
CARGO_RUN = ["cargo", "run", "--quiet", "--release", "-p", "dimprec-benches", "--bin", "wide", "--"]


@dataclass(frozen=True)
class Case:
    name: str
    size: str
    group: str


def wide(binary: Path | None, *arguments: str) -> str:
    command = [str(binary.resolve())] if binary else CARGO_RUN
    done = subprocess.run([*command, *arguments], cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(f"`wide {' '.join(arguments)}` failed")
    return done.stdout


def our_seconds(binary: Path | None, selection: list[str]) -> float:
    return float(wide(binary, *selection).split()[-1])


def time_both_sides(ours: Callable[[], float], peers: dict[str, Callable], runs: int) -> tuple[float, dict[str, float]]:
    """The least of each one's medians, since other work on the machine can only slow it."""
    own, times, hopeless = math.inf, dict.fromkeys(peers, math.inf), set()
    for _ in range(runs):
        let_threads_sleep()
        own = min(own, ours())
        # JAX is last in the list and often the fastest, which shows early on who is hopeless.
        for name in reversed(peers):
            if name in hopeless:
                continue
            let_threads_sleep()
            once = seconds(peers[name])
            # A short call that seems hopeless may only have been cold.
            if once > max(HOPELESS * min(times.values()), BUDGET):
                hopeless.add(name)
            times[name] = min(times[name], once if name in hopeless else median_seconds(peers[name], BUDGET))
    return own, times


def print_row(case: Case, own: float, times: dict[str, float]) -> None:
    best = min(times, key=lambda name: times[name])
    others = "  ".join(f"{name} {time / own:.2f}" for name, time in times.items() if name != best)
    figures = f"{own * 1e3:10.4g}  {best:20}{times[best] * 1e3:10.4g}{times[best] / own:8.2f}"
    print(f"{case.name:28}{case.size:6}{figures}   {others}", flush=True)


def print_summary(ratios: dict[Case, float]) -> None:
    print(f"\n{'':20}{'cases':>6}{'geometric mean':>16}{'median':>8}{'under 0.8':>11}{'least':>8}")
    for title, groups in [("all", ("open", "held-back")), ("open", ("open",)), ("held back", ("held-back",))]:
        if not all(any(case.group == group for case in ratios) for group in groups):
            continue
        for sizes in (SIZES, SIZES[:1], SIZES[1:]):
            chosen = {case: ratio for case, ratio in ratios.items() if case.group in groups and case.size in sizes}
            if chosen:
                label, values = title if sizes == SIZES else f"{title}, {sizes[0]}", list(chosen.values())
                worst = min(chosen, key=lambda case: chosen[case])
                means = f"{statistics.geometric_mean(values):16.2f}{statistics.median(values):8.2f}"
                behind = f"{sum(value < 0.8 for value in values):11}{chosen[worst]:8.2f}  {worst.name} {worst.size}"
                print(f"{label:20}{len(values):6}{means}{behind}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--held-back", action="store_true", help="also time the programs held back from tuning")
    parser.add_argument("--check", action="store_true", help="check all programs, and time none")
    sizes = parser.add_mutually_exclusive_group()
    for size in SIZES:
        sizes.add_argument(f"--{size}", dest="flags", action="append_const", const=f"--{size}", default=[])
    parser.add_argument("--binary", type=Path, help="a build of `wide`, in place of `cargo run`")
    parser.add_argument("--library", action="append", choices=LIBRARIES, help="only this peer; may be repeated")
    parser.add_argument("--runs", type=int, default=1, help="time each case this often, and take the least")
    parser.add_argument("names", nargs="*")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    flags = arguments.flags + (["--held-back"] if arguments.held_back or arguments.check else [])
    try:
        listing = wide(arguments.binary, "--list", *flags, *arguments.names)
    except (RuntimeError, OSError) as error:
        sys.exit(str(error))
    # Importing the peers takes a while, so `--help` and a wrong name come first.
    from wide_peers.checking import checked_peers

    ratios: dict[Case, float] = {}
    failures: list[str] = []
    if not arguments.check:
        print(f"{'':34}{'ours, ms':>10}  {'fastest peer':20}{'ms':>10}{'ratio':>8}   other ratios")
    for case in [Case(*line.split()) for line in listing.splitlines()]:
        selection = ["--held-back", f"--{case.size}", case.name]
        try:
            with tempfile.TemporaryDirectory() as folder:
                wide(arguments.binary, "--save", folder, *selection)
                saved = Path(folder, f"{case.name}-{case.size}.npz")
                peers, faults = checked_peers(case.name, saved, arguments.library or LIBRARIES)
            if arguments.check:
                print(f"{case.name:28}{case.size:6}agrees with {', '.join(peers) or 'none'}", flush=True)
            elif peers:
                own, times = time_both_sides(partial(our_seconds, arguments.binary, selection), peers, arguments.runs)
                ratios[case] = min(times.values()) / own
                print_row(case, own, times)
        except RuntimeError as error:
            faults = [str(error)]
        failures += [f"{case.name} {case.size}: {fault}" for fault in faults]
    if any(case.group != "loop" for case in ratios):
        print_summary(ratios)
    if failures:
        sys.exit("\n".join(["These failed:", *failures]))


if __name__ == "__main__":
    main()
