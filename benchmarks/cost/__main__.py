"""Prints what judging a Llama costs, in float64 runs of it and in multiples of its weights.

    python -m benchmarks.cost [WIDTHxDEPTH ...]

Needs the `transformers` extra, and 16 GB for the largest size. Run nothing else meanwhile.
"""

import sys
import time

import torch

from benchmarks.cost.measuring import check
from benchmarks.cost.model import IDS, llama
from parity.engine.sides.threads import usual_threads

SIZES = ["1024x4", "1024x8", "1024x16", "2048x20"]
CASES = {
    "float32, right": "float32 1e-6",
    "bfloat16, right": "bfloat16 1e-6",
    "float32, a wrong epsilon": "float32 1e-5",
}


def plain_run(width: int, depth: int, dtype: torch.dtype) -> tuple[float, int]:
    """Its seconds, on as many threads as a side has, and the number of parameters."""
    model, seconds = llama(width, depth, dtype), []
    torch.set_num_threads(usual_threads())
    for _ in range(2):
        started = time.perf_counter()
        model(IDS)
        seconds.append(time.perf_counter() - started)
    return min(seconds), sum(parameter.numel() for parameter in model.parameters())


def main() -> None:
    print("| Parameters | Layers | Case | Verdict | Time | In float64 runs | Memory, in weights |")
    print("|---" * 7 + "|")
    for size in sys.argv[1:] or SIZES:
        width, depth = map(int, size.split("x"))
        unit, count = plain_run(width, depth, torch.float64)
        # Without instructions for it, a processor takes many times as long in bfloat16.
        narrow = plain_run(width, depth, torch.bfloat16)[0]
        costs = f"{narrow:.1f} s | {narrow / unit:.1f} |"
        print(f"| {count / 1e6:,.0f} M | {depth} | one plain run in bfloat16 | | {costs} |")
        for name, case in CASES.items():
            seconds, memory, verdict = check("benchmarks/cost", f"{width} {depth} {case}")
            weights = count * getattr(torch, case.split()[0]).itemsize
            costs = f"{seconds:.1f} s | {seconds / unit:.0f} | {memory / weights:.1f}"
            print(f"| {count / 1e6:,.0f} M | {depth} | {name} | {verdict} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
