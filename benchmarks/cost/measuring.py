"""Measures one case in a pytest of its own."""

import json
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.speed import measure


def check(tests: str, case: str) -> tuple[float, int, str]:
    """The seconds of the test alone, the peak memory of the whole run, and the verdict."""
    with tempfile.TemporaryDirectory() as folder:
        times, results = Path(folder, "times.xml"), Path(folder, "results.json")
        options = [f"--junit-xml={times}", f"--parity-json={results}", "--parity-timeout=900"]
        pytest = [sys.executable, "-m", "pytest", "--parity-device=cpu", tests]
        memory = measure([*pytest, *options], every=0.2, COST_CASE=case).own_memory
        [test], [result] = (
            ElementTree.parse(times).iter("testcase"),
            json.loads(results.read_text())["cases"],
        )
    is_proven = any(d["diagnosis"] and d["diagnosis"]["proven"] for d in result["differences"])
    return float(test.attrib["time"]), memory, "proven" if is_proven else result["status"]
