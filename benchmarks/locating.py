"""Counts the faults of faulty_ports/ that are caught, located and explained.

Its arguments go to pytest, as in `-k seen`.
"""

import json
import linecache
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from benchmarks.faulty_ports.catalogue import FAULTS, Fault

COLUMNS = ("caught", "layer", "Python line", "C++ line", "all three", "proven")
NO_LINE = "without a C++ line"


def is_marked(place: str | None, fault: Fault) -> bool:
    file, _, number = (place or ":0").rpartition(":")
    return fault.name in linecache.getline(file, int(number)).partition("fault:")[2].split()


def score(case: dict[str, Any], fault: Fault) -> tuple[bool, ...]:
    if case["status"] != "differ":
        return (False,) * len(COLUMNS)
    first = case["differences"][0]
    lines = (is_marked(first[key], fault) for key in ("python_line", "cpp_line"))
    places = first["where"] == fault.layer, *lines
    return True, *places, all(places), bool(first["diagnosis"] and first["diagnosis"]["proven"])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results, tests = Path(folder, "results.json"), Path(__file__).with_name("faulty_ports")
        options = ["-q", "--tb=no", "-rN", "--parity-device=cpu", f"--parity-json={results}"]
        subprocess.run([sys.executable, "-m", "pytest", tests, *options, *sys.argv[1:]])
        cases = json.loads(results.read_text())["cases"]
    faults = {fault.name: fault for fault in FAULTS}
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for case in cases:
        part, name, dtype = case["id"].split("-")
        totals[part, dtype]["ports"] += 1
        if part == "right":
            totals[part, dtype]["agree"] += case["status"] == "agree"
            continue
        marks = dict(zip(COLUMNS, score(case, faults[name]), strict=True))
        totals[part, dtype].update({column: int(mark) for column, mark in marks.items()})
        totals[part, dtype][NO_LINE] += any(not d["cpp_line"] for d in case["differences"][:1])
        missed = ", ".join(column for column, mark in marks.items() if not mark)
        # Whether a proven cause is the planted one has to be read.
        print(f"{case['id']}: {case['status']}; missed: {missed or 'nothing'}")
        print(f"  planted in {faults[name].layer}: {faults[name].cause}")
        for found in case["differences"][:1]:
            lines = (Path(found[key] or "").name for key in ("python_line", "cpp_line"))
            text = found["diagnosis"]["text"] if found["diagnosis"] else ""
            print(f"  found in {found['where']}, {' and '.join(lines)}: {text}")
    for (part, dtype), counts in sorted(totals.items()):
        print(f"{part}, {dtype}: {', '.join(f'{n} {column}' for column, n in counts.items())}")


if __name__ == "__main__":
    main()
