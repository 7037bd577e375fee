"""Builds and runs the reproducer of each known difference, and checks that the two sides differ.

    python -m benchmarks.reproduce [--kind silent] [ID ...]

The programs use nothing of torch-parity, so this shows that a difference is libtorch's own.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

from parity.core.system.machine import parallel_compiles
from parity.core.system.toolchain import Toolchain
from parity.libtorch.known import bundled_known
from parity.libtorch.repro.example import find_example
from parity.libtorch.repro.folder import write_reproducer

CMAKE = str(Path(sys.executable).with_name("cmake"))
# Above float32's last digit, so that printing or rounding alone never counts.
_TOLERANCE = 2e-7


def _run(*command: object, folder: Path, **environment: str) -> subprocess.CompletedProcess[str]:
    words = list(map(str, command))
    return subprocess.run(
        words, cwd=folder, env=os.environ | environment, capture_output=True, text=True, check=False
    )


def run_both(folder: Path, flags: str = "") -> tuple[str, str]:
    """What each program prints, with a last line if it fails."""
    for arguments in (("-S", ".", "-B", "build"), ("--build", "build")):
        if (built := _run(CMAKE, *arguments, folder=folder, CXXFLAGS=flags)).returncode:
            errors = [line for line in built.stderr.splitlines() if "rror" in line]
            raise RuntimeError("\n".join(errors[:3]) or built.stderr)
    python, cpp = (
        _run(sys.executable, "repro.py", folder=folder),
        _run("build/repro", folder=folder),
    )
    return python.stdout + "fails" * bool(python.returncode), cpp.stdout + "fails" * bool(
        cpp.returncode
    )


def _is_same(ours: str, theirs: str) -> bool:
    try:
        numbers = float(ours), float(theirs)
    except ValueError:
        return ours == theirs
    return math.isclose(*numbers, rel_tol=_TOLERANCE) or all(map(math.isnan, numbers))


def first_difference(python: str, cpp: str) -> tuple[str, str] | None:
    for ours, theirs in zip_longest(python.splitlines(), cpp.splitlines(), fillvalue=""):
        words = zip_longest(ours.split(), theirs.split(), fillvalue="")
        if not all(_is_same(*pair) for pair in words):
            return ours, theirs
    return None


def _precompile(folder: Path) -> str:
    """Flags with which g++ finds a precompiled torch.h. It saves two thirds of each build."""
    toolchain, header = Toolchain.from_environment(), folder / "torch" / "torch.h.gch"
    header.parent.mkdir(parents=True)
    includes = [f"-isystem{path}" for path in (toolchain.torch_include, toolchain.frontend_include)]
    source = toolchain.frontend_include / "torch" / "torch.h"
    _run(
        "g++", "-std=gnu++20", "-g", *includes, "-xc++-header", source, "-o", header, folder=folder
    )
    return f"-I{folder}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*")
    parser.add_argument("--kind", default="silent")
    options = parser.parse_args()
    ids = options.ids or [
        entry.cause.id
        for entry in bundled_known()
        if entry.cause.kind == options.kind and entry.holds_on("cpu")
    ]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(parallel_compiles()) as pool:
        root = Path(name)
        flags = pool.submit(_precompile, root / "precompiled")
        for cause in ids:
            write_reproducer(find_example(cause, sys.stderr), root / cause)

        def prove(cause: str) -> bool:
            try:
                python, cpp = run_both(root / cause, flags.result())
            except RuntimeError as error:
                print(f"NOT BUILT  {cause}\n{error}", flush=True)
                return False
            found = first_difference(python, cpp)
            is_shown = bool(found) and not (options.kind == "silent" and "fails" in python + cpp)
            lines = (
                f"\n    {side:<7}{line[:110]}"
                for side, line in zip(("Python", "C++"), found or (), strict=False)
            )
            print(
                f"{'shown    ' if is_shown else 'NOT SHOWN'}  {cause}{''.join(lines)}", flush=True
            )
            return is_shown

        shown = sum(pool.map(prove, ids))
    print(f"{shown} of {len(ids)} reproducers show their difference.")
    return int(shown < len(ids))


if __name__ == "__main__":
    sys.exit(main())
