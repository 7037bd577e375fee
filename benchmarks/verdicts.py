"""Judges the right and wrong ports of unseen/, and prints a Markdown table of the verdicts.

python -m benchmarks.verdicts
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from parity.core.model.result import Result
from parity.report.results_file import read_results

SETS = sorted((Path(__file__).parent / "unseen").glob("*/test_ports.py"))
WANTED = {"right": "agree", "wrong": "differ"}
STATUSES = ("agree", "differ", "unproven")


def results_of(file: Path, *options: str) -> tuple[Result, ...]:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.json"
        command = [sys.executable, "-m", "pytest", str(file), "--parity-device=cpu", *options]
        subprocess.run([*command, f"--parity-json={results}"], stdout=subprocess.DEVNULL)
        return read_results(results).cases


def main() -> int:
    misjudged = []
    print(f"| Set | Ports | {' | '.join(STATUSES)} |\n|---|---|---|---|---|")
    for file in SETS:
        results = results_of(file)
        for label, wanted in WANTED.items():
            own = [result for result in results if result.id.startswith(label)]
            counts = Counter(result.status for result in own)
            cells = " | ".join(str(counts[status]) for status in STATUSES)
            print(f"| {file.parent.name} | {len(own)} {label} | {cells} |")
            misjudged += [result for result in own if result.status != wanted]
    for result in misjudged:
        print(f"{result.id}: {result.status}")
    # An unproven port is listed, but its verdict is not false.
    return int(any(result.status != "unproven" for result in misjudged))


if __name__ == "__main__":
    sys.exit(main())
