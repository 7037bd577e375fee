"""Prints what the default search for sizes adds to each right kernel of the mutants benchmark.

    python -m benchmarks.search_cost

Run nothing else meanwhile.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

CASES = Path(__file__).parent / "mutants" / "test_right_kernels.py"


def seconds_of_each(vary: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        times = Path(folder, "times.xml")
        command = [sys.executable, "-m", "pytest", str(CASES), f"--junit-xml={times}"]
        environment = os.environ | {"COST_VARY": vary}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        tests = ElementTree.parse(times).iter("testcase")
        return {test.attrib["name"]: float(test.attrib["time"]) for test in tests}


def main() -> None:
    seconds_of_each("")  # which fills the cache with both builds
    without, default = seconds_of_each(""), seconds_of_each("default")
    added = {name: default[name] - without[name] for name in default}
    print("| Kernel | `vary=False` | By default | Added |\n|---|---|---|---|")
    for name in default:
        print(f"| {name} | {without[name]:.1f} s | {default[name]:.1f} s | {added[name]:.1f} s |")
    median, most = statistics.median(added.values()), max(added.values())
    print(f"\nThe search adds {median:.1f} s at the median, and {most:.1f} s at most.")


if __name__ == "__main__":
    main()
