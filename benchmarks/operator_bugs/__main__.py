"""Prints a Markdown table of the bugs that each check catches, and of its false alarms.

python -m benchmarks.operator_bugs
"""

import os
from collections import defaultdict
from pathlib import Path

import torch

from benchmarks.operator_bugs.catalogue import BUGS, load
from benchmarks.operator_bugs.peers import caught_by
from benchmarks.verdicts import results_of

CASES = Path(__file__).parent / "test_operators.py"


def main() -> None:
    load()
    failed: dict[str, set[str]] = defaultdict(set)
    for bug in BUGS:
        for version in ("buggy", "fixed"):
            verdicts = caught_by(bug, getattr(getattr(torch.ops, version), bug.name))
            verdicts["any of these three"] = any(verdicts.values())
            for check, has_failed in verdicts.items():
                failed[check].update([f"{version}_{bug.name}"] * has_failed)
    for check, setting in (("torch-parity", "1"), ("torch-parity, `vary=True`", "")):
        os.environ["BENCHMARK_DEFAULTS"] = setting
        failed[check] = {result.id for result in results_of(CASES) if result.status != "agree"}

    print(f"| Check | Caught, of {len(BUGS)} | False alarms |\n|---|---|---|")
    for check, names in failed.items():
        caught = sum(name.startswith("buggy") for name in names)
        print(f"| {check} | {caught} | {len(names) - caught} |")
    for bug in BUGS:
        if f"buggy_{bug.name}" not in names:
            print(f"missed: {bug.name}: {bug.summary}")
        if f"fixed_{bug.name}" in names:
            print(f"false alarm: {bug.name}")


if __name__ == "__main__":
    main()
