"""Times a product on an H100's matrix unit in dimprec and in mmasim, in one run.

python benches/units.py

mmasim runs one instruction at a time, so it is timed on one, and scaled to the 512 x 512 x 512 product.
"""

import subprocess
from functools import partial
from pathlib import Path

import torch
from mmasim.nv_ptx.sim import WGMMA
from timing import let_threads_sleep, median_seconds

SIDE = 512
ROWS, COLUMNS = 64, 256
FORMATS = {"e4m3": (torch.float8_e4m3fn, 32), "bf16": (torch.bfloat16, 16)}


def main() -> None:
    for name, (dtype, depth) in FORMATS.items():
        instruction = WGMMA("Hopper", f"m{ROWS}n{COLUMNS}k{depth}.f32.{name}.{name}")
        a, b = torch.randn(ROWS, depth).to(dtype), torch.randn(depth, COLUMNS).to(dtype)
        once = median_seconds(partial(instruction, a, b, torch.zeros(ROWS, COLUMNS)))
        peer = once * SIDE**3 / (ROWS * COLUMNS * depth) * 1e3
        command = ["cargo", "run", "--quiet", "--release", "-p", "dimprec-benches", "--bin", "mixed", "--"]
        command += [str(SIDE)] * 3 + [f"factors = {name}, unit = h100"]
        let_threads_sleep()
        table = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True).stdout
        own, plain, _ = map(float, table.split()[-3:])
        print(
            f"{name}: dimprec {own:.1f} ms, {own / plain:.0f} times f32; mmasim {peer:.0f} ms, {peer / plain:.0f} times"
        )


if __name__ == "__main__":
    main()
