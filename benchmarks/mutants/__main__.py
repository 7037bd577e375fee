"""Prints how many mutants of the kernels are caught, and the false alarms on the right ones.

python -m benchmarks.mutants [tuned | held_out] [--mutants N]
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.mutants.programs import BUILD, header_of, programs_of
from benchmarks.mutants.random_search import told_apart
from benchmarks.verdicts import results_of
from parity.core.model.result import FAILURES, Result

CASES = Path(__file__).parent / "test_programs.py"


def is_caught(result: Result) -> bool:
    return result.status in FAILURES or "size" in result.waived


def is_caught_by_its_own_call(result: Result) -> bool:
    return any(not (item.check or item.variation) for item in result.differences)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("half", nargs="?", choices=["tuned", "held_out"], default="held_out")
    parser.add_argument("--mutants", type=int, default=32, help="of each kernel")
    options = parser.parse_args()
    BUILD.mkdir(parents=True, exist_ok=True)
    programs = programs_of(options.half, options.mutants)
    right, mutants = [each for each in programs if not each.mutation], told_apart(programs)
    (BUILD / "programs.h").write_text(header_of(right + mutants))
    listed = [(each.name, each.cpp, str(each.header)) for each in right + mutants]
    (BUILD / "programs.json").write_text(json.dumps(listed))
    results = {result.id: result for result in results_of(CASES, "--parity-timeout=20")}

    alarms = [r for each in right if (r := results[each.name]).status != "agree" or r.waived]
    missed = [each for each in mutants if not is_caught(results[each.name])]
    tidy = sum(is_caught_by_its_own_call(results[each.name]) for each in mutants)
    print("| Kernels | Mutants | Left out | Caught by the tidy input | Caught | False alarms |")
    print("|---" * 6 + "|")
    left_out, caught = len(programs) - len(right) - len(mutants), len(mutants) - len(missed)
    rates = " | ".join(f"{count} ({count / len(mutants):.1%})" for count in (tidy, caught))
    print(
        f"| {len(right)} {options.half} | {len(mutants)} | {left_out} | {rates} | {len(alarms)} |"
    )
    for each in missed:
        assert each.mutation
        place = f"{each.header.name}:{each.mutation.line + 1}"
        print(f"missed ({results[each.name].status}): {place}: {each.mutation.text.strip()}")
    for result in alarms:
        found = [
            item for item in (*result.differences, *result.excused) if item.excuse in ("", "allow")
        ]
        print(
            f"false alarm: {result.id}: {result.message}",
            *(f"{d.variation}: {d.detail}" for d in found),
        )
    return int(bool(alarms))


if __name__ == "__main__":
    sys.exit(main())
