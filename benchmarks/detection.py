"""Plants the faults of faults.py in libtorch's frontend, and counts those that turn the suite red.

python -m benchmarks.detection
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.faults import HEADER_FAULTS, MODULE_FAULTS, HeaderFault
from parity.core.system.toolchain import Toolchain

ROOT = Path(__file__).parents[1]


def plant(fault: HeaderFault, include: Path) -> None:
    header = include / "torch/csrc/api/include/torch/nn" / fault.header
    text = header.read_text()
    old = re.compile(r"\s*".join(map(re.escape, fault.old.split())))
    anchor = re.search(rf"\b{re.escape(fault.anchor)}", text)
    if not (anchor and (found := old.search(text, anchor.end()))):
        sys.exit(f"This torch has no {fault.old!r} after {fault.anchor!r} in {fault.header}.")
    header.write_text(text[: found.start()] + fault.new + text[found.end() :])


def caught(tests: list[str], folder: Path, **environment: str) -> list[bool]:
    results = folder / "results.json"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "benchmarks.plant_faults",
        "--parity-device=cpu",
    ]
    command += [f"parity/libtorch/suite/test_derived.py::{test}" for test in tests]
    environment = {**os.environ, **environment, "PARITY_CACHE_DIR": str(folder / "cache")}
    subprocess.run(
        [*command, f"--parity-json={results}"], cwd=ROOT, env=environment, stdout=subprocess.DEVNULL
    )
    cases = {case["id"]: case for case in json.loads(results.read_text())["cases"]}
    if broken := [case for case in cases.values() if case["status"] in ("error", "build_error")]:
        sys.exit("\n".join(f"{case['id']} did not run: {case['message']}" for case in broken))
    # Only a difference with no known cause counts, not one that the API has anyway.
    return [any(not found["cause"] for found in cases[test]["differences"]) for test in tests]


def main() -> None:
    functions = [f"test_torch_nn_functional_{fault.function}" for fault in HEADER_FAULTS]
    modules = [f"test_torch_nn_module_{fault.module}" for fault in MODULE_FAULTS]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        include = Path(
            shutil.copytree(Toolchain.from_environment().torch_include, folder / "include")
        )
        for fault in HEADER_FAULTS:
            plant(fault, include)
        found = caught(functions, folder, FAULTY_HEADERS=str(include)) + caught(modules, folder)

    faults = [*HEADER_FAULTS, *MODULE_FAULTS]
    planted = Counter(fault.kind for fault in faults)
    missed = [fault for fault, is_caught in zip(faults, found, strict=True) if not is_caught]
    print("| Fault | Planted | Caught |\n|---|---|---|")
    for kind, count in planted.items():
        print(f"| {kind} | {count} | {count - sum(fault.kind == kind for fault in missed)} |")
    print(f"| all | {len(faults)} | {sum(found)} |")
    for fault in missed:
        print(f"missed: {fault[0]}, {fault.kind}")


if __name__ == "__main__":
    main()
