"""Tells which mutants differ from their right kernel at all. It uses nothing of torch-parity."""

import ctypes
import inspect
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from random import Random
from typing import Any

import numpy as np
import torch

from benchmarks.mutants.programs import BUILD, Program, header_of, python_of

CALLS = 500
_MOST_ELEMENTS, _LARGEST_SIZE, _MOST_TRIES = 1 << 15, 5000, 50 * CALLS
_GUARD, _TOLERANCE, _SECONDS_OF_A_CALL = 4096, 1e-3, 2
# Each argument arrives as an address: that of a buffer, or that of a double.
_CALLER = """
#include <type_traits>
#include <utility>
template <class T> T argument(void* address) {
  if constexpr (std::is_pointer_v<T>) return static_cast<T>(address);
  else return static_cast<T>(*static_cast<double*>(address));
}
template <class Result, class... T> double call(Result (*kernel)(T...), void** addresses) {
  return [&]<std::size_t... n>(std::index_sequence<n...>) {
    if constexpr (std::is_void_v<Result>) return kernel(argument<T>(addresses[n])...), 0.0;
    else return static_cast<double>(kernel(argument<T>(addresses[n])...));
  }(std::index_sequence_for<T...>());
}
"""


def _library_of(programs: list[Program]) -> ctypes.CDLL:
    entries = (
        f'extern "C" double run_{each.name}(void** given) {{ return call({each.cpp}, given); }}\n'
        for each in programs
    )
    text, library = header_of(programs) + _CALLER + "".join(entries), BUILD / "search.so"
    command = ["c++", "-std=c++20", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", str(library)]
    subprocess.run(command, input=text, text=True, check=True)
    return ctypes.CDLL(str(library))


def _random_calls(program: Program) -> Iterator[list[Any]]:
    """Sizes are spread evenly over their logarithms, and at most one of them is large."""
    inputs, random = python_of(program.header)["inputs"], Random(program.name)
    defaults = {name: each.default for name, each in inspect.signature(inputs).parameters.items()}
    torch.manual_seed(0)
    for _ in range(_MOST_TRIES):
        sizes = {
            name: old if random.random() < 0.3 else int((4 * old + 8) ** random.random() - 0.2)
            for name, old in defaults.items()
        }
        if random.random() < 0.25:
            sizes[random.choice(list(sizes))] = int(_LARGEST_SIZE ** random.random())
        if np.prod([max(size, 1) for size in sizes.values()], dtype=float) > 8 * _MOST_ELEMENTS:
            continue
        with suppress(ValueError, AssertionError, RuntimeError, ZeroDivisionError):
            given = [v.contiguous().numpy() if torch.is_tensor(v) else v for v in inputs(**sizes)]
            if all(np.size(value) <= _MOST_ELEMENTS for value in given):
                yield given


def _run(library: ctypes.CDLL, program: Program, given: list[Any]) -> list[np.ndarray]:
    """Its result, and each argument as it is afterwards, with the memory around it."""
    buffers = []
    for value in given:
        value = value if isinstance(value, np.ndarray) else np.array(float(value))
        buffer = np.full(value.size + 2 * _GUARD, 77, value.dtype)
        buffer[_GUARD:-_GUARD] = value.ravel()
        buffers.append(buffer)
    addresses = (ctypes.c_void_p * len(buffers))(*(b[_GUARD:].ctypes.data for b in buffers))
    entry = getattr(library, f"run_{program.name}")
    entry.restype = ctypes.c_double
    result = np.array([entry(addresses)])
    guards = (part for b in buffers for part in (b[:_GUARD], b[-_GUARD:]))
    is_intact = np.array([all((guard == 77).all() for guard in guards)])
    return [result, is_intact, *(buffer[_GUARD:-_GUARD].copy() for buffer in buffers)]


def _is_same(right: np.ndarray, other: np.ndarray) -> bool:
    if right.tobytes() == other.tobytes() or right.dtype.kind != "f":
        return right.tobytes() == other.tobytes()
    largest = np.abs(right).max(initial=0, where=np.isfinite(right))
    return np.allclose(right, other, 0, _TOLERANCE * largest, equal_nan=True)


def _differs(library: ctypes.CDLL, mutant: Program, known: list[Any]) -> bool:
    """A crash and a hang are differences too, so it runs in a fork."""
    if not (child := os.fork()):
        os.close(2)
        for given, right in known:
            signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_OF_A_CALL)
            if not all(map(_is_same, right, _run(library, mutant, given))):
                os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def told_apart(programs: list[Program]) -> list[Program]:
    """The mutants that differ from their right kernel on one of many random calls."""
    torch.set_num_threads(1)
    library, found = _library_of(programs), []
    for _, (right, *mutants) in groupby(programs, lambda program: program.header):
        calls = islice(_random_calls(right), CALLS)
        known = [(given, _run(library, right, given)) for given in calls]
        found += [mutant for mutant in mutants if _differs(library, mutant, known)]
    return found
