"""Times torch-parity against baseline.py, whole process, and prints a Markdown table.

    python benchmarks/speed.py [--clang clang++-19]

Run nothing else meanwhile.
"""

import argparse
import os
import shlex
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
GIGABYTE = 1 << 30
ROUNDS = 5
SCENARIOS = ("dicts", "unchanged", "clang", "whole", "scale")


@dataclass
class Measured:
    seconds: float
    own_memory: int  # the most that all processes but the compilers held together
    compiler_memory: int  # the most that one compiler held
    compiled: bool


def measure(command: list[str], every: float = 0.25, **environment: str) -> Measured:
    own = largest_compiler = 0
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen(
            command, cwd=ROOT, env=os.environ | environment, stdout=log, stderr=log
        )
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(every)
                break
            # A page that forks share counts once.
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                sizes = [
                    (p.name(), p.memory_full_info().pss) for p in [process, *process.children(True)]
                ]
                compilers = [size for name, size in sizes if name.startswith(("cc1plus", "clang"))]
                own = max(own, sum(size for _, size in sizes) - sum(compilers))
                largest_compiler = max([largest_compiler, *compilers])
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if status:
        sys.exit(f"{shlex.join(command)} failed:\n{output[-3000:]}")
    return Measured(
        seconds, own, largest_compiler, "parity: compiling" in output or "parity: linking" in output
    )


class Benchmark:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._cold: dict[str, Measured] = {}

    def baseline(self, compiler: str, *arguments: str) -> Measured:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        folder = self._folder / f"baseline-{Path(compiler).name}"
        return measure(
            [sys.executable, "benchmarks/baseline.py", str(folder), *arguments],
            CXX=compiler,
            PATH=path,
        )

    def cold_baseline(self, compiler: str) -> Measured:
        if compiler not in self._cold:
            self._cold[compiler] = self.baseline(compiler)
        return self._cold[compiler]

    def ours(
        self,
        cache: str,
        *arguments: str,
        tests: str = "parity/",
        compiler: str = "g++",
        **changes: str,
    ) -> Measured:
        command = [
            sys.executable,
            "-m",
            "pytest",
            tests,
            "-q",
            "--parity-device=cpu",
            *arguments,
        ]
        command += ["-p", "benchmarks.change_dicts"] if changes else []
        return measure(command, PARITY_CACHE_DIR=str(self._folder / cache), CXX=compiler, **changes)

    def edits(self, compiler: str, cache: str) -> None:
        baseline = self.baseline(compiler, "--edit")
        for count in (1, 2, 3):
            ours = self.ours(cache, "-m", "dicts", compiler=compiler, EDITS=str(count))
            report(f"Dicts, edit {count}, {compiler}", ours, baseline)

    def dicts(self) -> None:
        cold = self.cold_baseline("g++")
        report("Dicts, empty cache, g++", self.ours("dicts", "-m", "dicts"), cold)
        report("Dicts, one input changed", self.ours("dicts", "-m", "dicts", ROWS="7"))
        self.edits("g++", "dicts")

    def unchanged(self) -> None:
        """Times warm runs of the dicts, from the bundled suite and from a user's own."""
        runs = [
            partial(self.ours, "unchanged", "-m", "dicts"),
            partial(self.ours, "own", tests="benchmarks/own_dicts"),
            partial(self.baseline, "g++"),
        ]
        # They take turns, so that a slow spell slows all alike. The first round fills the caches.
        _, *rounds = [[run() for run in runs] for _ in range(1 + ROUNDS)]
        bundled, own, baseline = (
            sorted(side, key=lambda run: run.seconds)[ROUNDS // 2]
            for side in zip(*rounds, strict=True)
        )
        report(f"Dicts, nothing changed (median of {ROUNDS})", bundled, baseline)
        report("The same, added to a user's suite", own, baseline)

    def clang(self, compiler: str) -> None:
        cold = self.cold_baseline(compiler)
        report(
            f"Dicts, empty cache, {compiler}",
            self.ours("clang", "-m", "dicts", compiler=compiler),
            cold,
        )
        self.edits(compiler, "clang")

    def whole(self) -> None:
        cold = self.cold_baseline("g++")
        report("Whole suite, empty cache, g++", self.ours("whole"), cold)
        report("Whole suite, warm, against the cold baseline", self.ours("whole"), cold)

    def scale(self) -> None:
        for state in ("empty cache", "warm"):
            report(f"Ten times the dicts, {state}", self.ours("scale", "-m", "dicts", TIMES="10"))


def report(scenario: str, ours: Measured, baseline: Measured | None = None) -> None:
    cells = [
        scenario,
        f"{ours.seconds:.1f} s",
        f"{baseline.seconds:.1f} s" if baseline else "",
        f"{ours.seconds / baseline.seconds:.2f}" if baseline else "",
        f"{ours.own_memory / GIGABYTE:.1f} GB",
        f"{ours.compiler_memory / GIGABYTE:.1f} GB" if ours.compiled else "none starts",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--clang", default="clang++", help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    options = parser.parse_args()
    # With this set, pytest rewrites every plugin's modules again on each run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| Scenario | Ours | Baseline | Ratio | Memory | Largest compile |")
    print("|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder))
        for name in options.only:
            getattr(benchmark, name)(*([options.clang] if name == "clang" else []))


if __name__ == "__main__":
    main()
