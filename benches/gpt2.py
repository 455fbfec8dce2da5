"""Times GPT-2's forward pass in dimprec and in transformers, in one run.

python benches/gpt2.py [TOKENS]
"""

import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

MODEL = "distilbert/distilgpt2"


def ours(tokens: int) -> list[float]:
    """The seconds in f32, and with every operation rounded to bf16."""
    command = ["cargo", "run", "--quiet", "--release", "-p", "dimprec-gpt2", "--", "--time", str(tokens)]
    rows = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [float(row.split()[-1]) for row in rows.splitlines()]


def main() -> None:
    tokens = int(sys.argv[1]) if len(sys.argv) > 1 else 256
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    ids = torch.randint(model.config.vocab_size, (1, tokens))

    def theirs() -> float:
        with torch.inference_mode():
            return statistics.median(timeit.repeat(lambda: model(ids, use_cache=False), number=1, repeat=11))

    runs = [[theirs(), *ours(tokens)] for _ in range(3)]
    peer, f32, bf16 = [statistics.median(column) for column in zip(*runs, strict=True)]
    print(f"transformers {peer * 1e3:.1f} ms; dimprec {f32 * 1e3:.1f} ms, {peer / f32:.2f} times as fast")
    print(f"rounded to bf16 {bf16 * 1e3:.1f} ms, {bf16 / f32:.2f} times as long as f32")


if __name__ == "__main__":
    main()
