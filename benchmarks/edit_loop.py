"""Times an edit from its save to its verdict under `watch`, and prints a Markdown table.

    python -m benchmarks.edit_loop [--edits 200]

It checks a copy of edited_port in a scratch folder. Run nothing else meanwhile.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from torch.utils.cpp_extension import include_paths

EXAMPLE = Path(__file__).with_name("edited_port")
PYTEST = [sys.executable, "-m", "pytest", "-q"]
MEGABYTE = 1 << 20


def timed(command: list[str], folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


class Watch:
    def __init__(self, folder: Path) -> None:
        command = [sys.executable, "-m", "parity", "watch", "-q"]
        self._process = psutil.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self._wait()

    def _wait(self) -> None:
        line = next(line for line in self._process.stdout if "Waiting for a save" in line)
        assert "passed" in line and "failed" not in line, line

    def edit(self, file: Path, line: str) -> float:
        started = time.perf_counter()
        file.write_text(f"{file.read_text()}{line}\n")
        self._wait()
        return time.perf_counter() - started

    def megabytes(self) -> int:
        processes = [self._process, *self._process.children(True)]
        return int(sum(each.memory_full_info().pss for each in processes) // MEGABYTE)

    def close(self) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.communicate()


def row(edit: str, ours: float, other: str, theirs: float) -> None:
    print(f"| {edit} | {ours:.2f} s | {other}: {theirs:.2f} s | {ours / theirs:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=5, help="of the Python")
    edits = parser.parse_args().edits
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(EXAMPLE, Path(scratch) / "example"))
        [tests], [source], [header] = (folder.glob(p) for p in ("test_*.py", "*.cpp", "*.h"))
        timed(PYTEST, folder)
        fresh = median(timed(PYTEST, folder) for _ in range(3))
        flags = ["-std=c++20", "-fPIC", "-c", *(f"-isystem{path}" for path in include_paths())]
        plainly = timed([os.environ.get("CXX", "g++"), *flags, str(source)], folder)
        watch = Watch(folder)
        try:
            print("| Edit | Under `watch` | Against | Ratio |\n|---|---|---|---|")
            times, memory = [], []
            for count in range(edits):
                times.append(watch.edit(tests, f"edit = {count}"))
                memory.append(watch.megabytes())
            row("Python", median(times), "a fresh `pytest`", fresh)
            for file in (source, header):
                lines = (
                    f"inline int {file.suffix[1:]}_{n} = {time.time_ns() % 10**9};"
                    for n in range(3)
                )
                seconds = median(watch.edit(file, line) for line in lines)
                row(f"A `{file.suffix}` file", seconds, "a plain compile", plainly)
            print(f"\nMemory after edit 1: {memory[0]} MB, and after edit {edits}: {memory[-1]} MB")
        finally:
            watch.close()


if __name__ == "__main__":
    main()
