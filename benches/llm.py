"""Times a language model's forward pass in dimprec and in transformers, in one run.

python benches/llm.py [TOKENS [MODEL]]
"""

import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
from timing import let_threads_sleep, median_seconds
from transformers import AutoModelForCausalLM

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def ours(tokens: int, model: str) -> dict[str, float]:
    command = ["cargo", "run", "--quiet", "--release", "-p", "dimprec-llm", "--"]
    command += ["--model", model, "--time", str(tokens)]
    let_threads_sleep()
    rows = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {dtype: float(seconds) for dtype, seconds in map(str.split, rows.splitlines())}


def main() -> None:
    tokens = int(sys.argv[1]) if len(sys.argv) > 1 else 256
    name = sys.argv[2] if len(sys.argv) > 2 else "HuggingFaceTB/SmolLM2-135M"
    models = {dtype: AutoModelForCausalLM.from_pretrained(name, dtype=own).eval() for dtype, own in DTYPES.items()}
    ids = torch.randint(models["f32"].config.vocab_size, (1, tokens))
    with torch.inference_mode():
        passes = {dtype: partial(model, ids, use_cache=False) for dtype, model in models.items()}
        runs = [({dtype: median_seconds(run) for dtype, run in passes.items()}, ours(tokens, name)) for _ in range(2)]
    for dtype in DTYPES:
        peer, own = [statistics.median(run[side][dtype] for run in runs) for side in (0, 1)]
        print(f"{dtype}: transformers {peer * 1e3:.1f} ms; dimprec {own * 1e3:.1f} ms, {peer / own:.2f} times as fast")


if __name__ == "__main__":
    main()
