"""Prints how the time and the memory of locating grow with a model's depth and a signal's length.

    python -m benchmarks.locating_cost

Run nothing else meanwhile.
"""

from benchmarks.cost.measuring import check

CASES = {
    "layers": (200, 400, 2000, 4000),
    "filtered": (16_000, 160_000),
    "smoothed": (16_000, 160_000),
}


def main() -> None:
    check("benchmarks/locating_cost", "filtered 100")  # which builds
    print("| Case | Size | Verdict | Time | Memory |\n|---|---|---|---|---|")
    for kind, sizes in CASES.items():
        for size in sizes:
            seconds, memory, verdict = check("benchmarks/locating_cost", f"{kind} {size}")
            costs = f"{seconds:.1f} s | {memory / 1e9:.1f} GB"
            print(f"| {kind} | {size:,} | {verdict} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
