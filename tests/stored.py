"""Python plays plain C: it computes number by number, and its buffers note what each line stores."""

import sys
import traceback
from collections import defaultdict
from dataclasses import replace
from itertools import count

import numpy as np
import torch
from mimic import Mimic

import parity
from parity.core.model.observation import STORE
from parity.core.model.result import Result
from parity.core.values.seeding import isolated
from parity.core.values.snapshot import Snapshot
from parity.engine.examination import check
from parity.engine.sides.side import Backend
from parity.engine.sides.threads import on_threads

stores = defaultdict(list)  # the rows of each call stack, as in cpp/core/stores.h
_addresses, _ticks = count(1 << 20, 1 << 20), count(1)


class Buffer:
    def __init__(self, size):
        self.values, self._start = np.zeros(size, np.float32), next(_addresses)
        self._latest, self._read = {}, None

    def __getitem__(self, index):
        self._read = index
        return self.values[index]

    def __setitem__(self, index, value):
        self.values[index] = value
        frames = traceback.walk_stack(caller := sys._getframe(1))
        own = caller.f_code.co_filename
        stack = tuple(f"{own}:{line}" for f, line in frames if f.f_code.co_filename == own)
        place, row = self._latest.get(index, (None, None))
        if place == stack and self._read == index:
            row[3] = 1
        row = [float(self.values[index]), self._start + 4 * index, next(_ticks) * 2.0**-36 - 1, 0]
        stores[stack].append(row)
        self._latest[index], self._read = (stack, row), None

    def tensor(self, *shape):
        return torch.from_numpy(self.values.copy()).view(shape or -1)


class Plain(Mimic):
    def recorded_step(self, index, arguments, sizes, backward):
        seen = super().recorded_step(index, arguments, sizes, backward)
        seen.operators = []
        return seen


class Traced(Plain):
    def recorded_step(self, index, arguments, sizes, backward):
        stores.clear()
        seen = super().recorded_step(index, arguments, sizes, backward)
        tables = {stack: torch.tensor(rows, dtype=torch.float64) for stack, rows in stores.items()}
        seen.operators = [(STORE, Snapshot.of(rows), [4], stack) for stack, rows in tables.items()]
        return seen

    def lines_of(self, stack):
        return iter(stack)


def in_plain_c(python, port, *arguments, traced=None):
    """The result of a function. `traced` makes the side of the second build."""
    suite = parity.Suite(libtorch=False)
    suite.function("case", python=python, cpp="unused", inputs=[arguments])
    [case] = [declared.load() for declared in suite]
    # `Traced` reports stores but no branches, which the checks that follow a pass would ask for.
    case = replace(case, policy=replace(case.policy, plan=None))
    backend = Backend(
        "cpu",
        lambda case, trial: Plain(port, case, trial),
        traced=traced or (lambda case, trial: Traced(port, case, trial)),
    )
    with isolated(0, torch.float32), on_threads(1):
        blank = Result("case", "case", "cpu", "error")
        return check(case, backend, lambda *_: None, blank)
