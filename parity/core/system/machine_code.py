"""Reads the blocks of a traced library's functions from its machine code."""

from __future__ import annotations

import re
import subprocess
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

_FUNCTION = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [tTwW] ", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\s*([0-9a-f]+):\s+(\S+)(.*)$", re.MULTILINE)
_HOOK = "<__sanitizer_cov_trace_pc"
# g++ gives it the line of the last statement, even if that lies in a branch.
_EXIT_HOOK = "<__tsan_func_exit"
_ENDS_A_BLOCK = {"jmp", "jmpq", "b", "ret", "retq"}


def _output(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    return done.stdout


def functions_around(library: str, addresses: Iterable[int]) -> set[range]:
    symbols = _FUNCTION.findall(_output("nm", "--numeric-sort", "--print-size", library))
    functions = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in symbols]
    starts = [function.start for function in functions]
    around = ((functions[bisect_right(starts, address) - 1], address) for address in addresses)
    return {function for function, address in around if address in function}


def instructions_in(library: str, function: range) -> Iterator[tuple[int, int | None]]:
    """The address of each, and that of its block. None stands for the function's entry.

    Without optimisation, a block reaches from the call of the hook to the next such call, or to a
    jump. What lies between blocks, such as the start of a landing pad, is left out.
    """
    limits = f"--start-address={function.start}", f"--stop-address={function.stop}"
    code = _output("objdump", "--disassemble", "--no-show-raw-insn", *limits, library)
    block, follows_the_hook, is_inside = None, False, True
    instructions = _INSTRUCTION.findall(code)
    for (address, name, operands), (following, *_) in pairwise([*instructions, ("", "", "")]):
        if follows_the_hook:
            block, is_inside = int(address, 16), True
        follows_the_hook = _HOOK in operands
        # clang follows each hook with a jump to the next instruction.
        is_inside &= name not in _ENDS_A_BLOCK or operands.split()[:1] == [following]
        if is_inside and not follows_the_hook and name != "nop" and _EXIT_HOOK not in operands:
            yield int(address, 16), block
