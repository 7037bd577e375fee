"""Builds and runs a user's code under ASan and UBSan, and reads what they find."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from parity.core.model.errors import ToolchainError, WorkerLost
from parity.core.system.source_lines import own_lines
from parity.core.system.toolchain import Toolchain

_OPTIONS = "symbolize=0:print_summary=0:print_legend=0:color=never"
# libtorch and Python are not instrumented, and neither frees all that it holds.
_OF_ASAN = (
    "detect_leaks=0:detect_odr_violation=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0"
)
# CUDA's driver maps addresses that ASan would keep closed, and cannot start without them.
_FOR_CUDA = "protect_shadow_gap=0"
# It takes malloc over, and so the poisoning too. Code that it has not instrumented, such as
# libtorch's, then still reads NaN from new memory and huge numbers from freed memory.
_POISON = (
    "malloc_fill_byte=255:max_malloc_fill_size=2147483647"
    ":free_fill_byte=85:max_free_fill_size=2147483647"
)
_FRAME = re.compile(r"#\d+ 0x\w+ .*?\((/.+?)\+0x(\w+)\)")
_START = re.compile(
    r"ERROR: AddressSanitizer: (?P<asan>.+)|(?P<at>.+?:\d+):\d+: runtime error: (?P<ubsan>.+)"
)


def sanitizer_flags(toolchain: Toolchain) -> tuple[str, ...]:
    # The check of a virtual table needs type information that libtorch does not export.
    checks = "-fsanitize=address,undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"
    of_clang = ("-shared-libasan", "-fno-sanitize=function") if toolchain.is_clang else ()
    return *checks, "-fno-omit-frame-pointer", *of_clang


def sanitizer_environment(toolchain: Toolchain) -> dict[str, str]:
    """Python was not linked with their runtime, so it has to be loaded ahead of Python."""
    names = ["libasan.so"]
    if toolchain.is_clang:
        names = [f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so"]
    paths = (Path(toolchain.ask(f"-print-file-name={name}")) for name in names)
    if not (runtime := next((path for path in paths if path.is_absolute()), None)):
        package = "libclang-rt-dev" if toolchain.is_clang else "libasan8"
        raise ToolchainError(
            f"--parity-sanitize needs {names[0]}, which {toolchain.version} lacks. Install it "
            f"(Debian: `apt install {package}`)."
        )
    # Or the runtime would find no __cxa_throw to stand in for.
    preloaded = [str(runtime), "libstdc++.so.6", *os.environ.get("LD_PRELOAD", "").split()]
    of_asan = _OPTIONS, _OF_ASAN, _FOR_CUDA, _POISON, os.environ.get("ASAN_OPTIONS", "")
    return {
        "LD_PRELOAD": " ".join(preloaded),
        "ASAN_OPTIONS": ":".join(of_asan),
        "UBSAN_OPTIONS": f"{_OPTIONS}:print_stacktrace=1:{os.environ.get('UBSAN_OPTIONS', '')}",
    }


def _line_in(stack: str, library: str) -> str:
    frames = [(path, int(offset, 16)) for path, offset in _FRAME.findall(stack)]
    own = [(library if path.startswith("/proc/") else path, at) for path, at in frames]
    kept = (f for f in own if not re.search(r"/lib(torch|c10|asan|clang_rt)", f[0]))
    return next(own_lines(kept), "")


def finding_in(log: str, library: str) -> tuple[WorkerLost, str] | None:
    """Also the log without its report. `library` is the path of the extension."""
    if not (start := _START.search(log)):
        return None
    stacks = log[start.start() :].split("\n\n")
    lines = [_line_in(stack, library) for stack in stacks]
    if start["ubsan"]:
        how = f"has undefined behaviour: {start['ubsan']}"
    else:
        kind = re.split(r" on | \(|: ", start["asan"])[0]
        access = re.search(r"(READ|WRITE) of size (\d+)", stacks[0])
        how = f"is stopped by AddressSanitizer: {kind}"
        how += f", in a {access[1].lower()} of {access[2]} bytes" if access else ""
        if place := re.search(r"is located (.+?-byte region)", log):
            how += f", {place[1]}"
        for stack, line in zip(stacks[1:], lines[1:], strict=True):
            if (event := re.search(r"(freed|allocated) by thread", stack)) and line:
                how += f"\nthe memory was {event[1]} at {line}"
    earlier = log[: log.rfind("\n", 0, start.start()) + 1].rstrip("=\n")
    return WorkerLost(how, line=next(filter(None, lines), "")), earlier
