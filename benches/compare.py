"""Times dimprec and its peers in one run, and prints the ratios.

    python benches/compare.py [--runs N] [WORKLOAD ...]

A ratio is a peer's time over ours. The two sides of a workload are timed back to back, so that they meet the same
machine, and each figure is the median over the runs.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from timing import median_seconds

HERE = Path(__file__).parent
INDEX = """matmul small_batched_matmul four_index_transform attention softmax layer_norm bias_gelu l1_distances n_body
    stencil pixel_shuffle embedding_bag scatter_add tiny_call""".split()
PRECISION = """round_e4m3 round_custom round_stochastic chopped_horner chopped_matmul rounded_accumulation
    round_mxfp4""".split()


def ours(workload: str) -> float:
    command = ["cargo", "run", "--quiet", "--release", "-p", "dimprec-benches", "--", workload]
    return float(subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("workloads", nargs="*")
    arguments = parser.parse_args()
    # Importing the peers takes a while, so `--help` comes first.
    import peers

    unknown = set(arguments.workloads) - set(peers.WORKLOADS)
    if unknown:
        sys.exit(f"no such workload: {', '.join(sorted(unknown))}; there are {', '.join(peers.WORKLOADS)}")
    ratios: dict[str, tuple[float, float]] = {}
    print(f"{'workload':24}{'ours, ms':>10}  {'fastest peer':16}{'ms':>10}{'ratio':>8}{'to eager':>10}")
    for workload in arguments.workloads or peers.WORKLOADS:
        peers.torch.compiler.reset()
        rivals = list(peers.WORKLOADS[workload]())
        runs = [[median_seconds(run) for _, _, run in rivals] + [ours(workload)] for _ in range(arguments.runs)]
        *times, own = [statistics.median(column) for column in zip(*runs, strict=True)]
        best, name = min((time, rival[0]) for time, rival in zip(times, rivals, strict=True))
        eager = min((time for time, rival in zip(times, rivals, strict=True) if rival[1] == "eager"), default=best)
        ratios[workload] = (best / own, eager / own)
        print(
            f"{workload:24}{own * 1e3:10.4g}  {name:16}{best * 1e3:10.4g}{best / own:8.2f}{eager / own:10.2f}",
            flush=True,
        )
    for title, group in [("index", INDEX), ("precision", PRECISION)]:
        if all(workload in ratios for workload in group):
            fastest, eager = [statistics.geometric_mean(ratios[workload][k] for workload in group) for k in (0, 1)]
            print(f"geometric mean of the {title} workloads: {fastest:.2f}, and {eager:.2f} to eager peers")


if __name__ == "__main__":
    main()
