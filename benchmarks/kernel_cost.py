"""Prints how long a new small kernel takes to get its verdict on the stand-in, with a warm cache.

    python -m benchmarks.kernel_cost

Each run has an example's kernel with a change that no run has had. Run nothing else meanwhile.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES, RUNS = Path(__file__).parents[1] / "examples", 3
# An example, its test, the file to change, and a name in it that each run replaces.
KINDS = {
    "A `.cu` file": ("cuda_kernel", "test_softmax.py::softmax_stand_in", "softmax.cu", "partial"),
    "`load_inline`, a new kernel": ("kernel_bench", "test_solution.py", "solution.py", "scale"),
    "`load_inline`, a new binding too": (
        "kernel_bench",
        "test_solution.py",
        "solution.py",
        "rmsnorm",
    ),
}


def seconds_of(example: str, test: str, file: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder, times = Path(shutil.copytree(EXAMPLES / example, Path(scratch, example))), []
        text = (folder / file).read_text()
        for _ in range(RUNS + 1):  # the first warms the cache
            (folder / file).write_text(text.replace(name, f"{name}_{time.time_ns()}"))
            command = [sys.executable, "-B", "-m", "pytest", "--parity-device=stand_in", test]
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def main() -> None:
    print("| Kernel | From the start of pytest to its end |\n|---|---|")
    for kind, settings in KINDS.items():
        print(f"| {kind} | {seconds_of(*settings):.1f} s |", flush=True)


if __name__ == "__main__":
    main()
