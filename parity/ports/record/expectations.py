"""Python's results of one step, each at the place where C++'s answer has its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from parity.core.model.buffers import Roles
from parity.core.model.mismatch import Path
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.wire import Arguments
from parity.engine.sides.pairing import Weight
from parity.judge.allowances import Allowances
from parity.ports.record.case_file import ANYTHING, CaseFile

Expectation = dict[str, Any]
_STATE = ("parameters", "buffers")


def expected_value(file: CaseFile, outcome: Outcome, allowances: Allowances, path: Path) -> Any:
    """Describes Python's value at `path`, with the allowance of each floating-point part."""
    value, allowance = outcome.python.at(path), allowances.get((outcome.index, path))
    if isinstance(value, Snapshot) or (allowance and isinstance(value, list)):
        return file.tensor(value, allowance)
    if allowance:
        return file.number(value, allowance)
    inner = partial(expected_value, file, outcome, allowances)
    if isinstance(value, list):
        return [inner((*path, index)) for index in range(len(value))]
    if isinstance(value, dict):
        return {"map": [part for key in value for part in (file.plain(key), inner((*path, key)))]}
    return file.plain(value)


class Expectations:
    """Lists what a replay is to find in one step.

    `answer` is C++'s observation as it came. It is empty if C++ crashed.
    """

    def __init__(
        self,
        file: CaseFile,
        outcome: Outcome,
        arguments: Arguments,
        answer: Observation,
        allowances: Allowances,
    ) -> None:
        self._file, self._outcome, self._answer = file, outcome, answer
        self._arguments, self._allowances = arguments, allowances
        self.left_out: list[str] = []

    def _value(self, path: Path) -> Any:
        return expected_value(self._file, self._outcome, self._allowances, path)

    def _expect(self, name: str, path: Path, at: Path = (), **marks: bool) -> Expectation:
        return {"name": name, "at": at or path, "value": self._value(path), **marks}

    def _results(self, labels: Sequence[str]) -> Iterator[Expectation]:
        python, cpp, step = self._outcome.python, self._outcome.cpp, self._outcome.step
        assert step
        roles = cpp.roles if cpp else Roles()
        for path, at in roles.results.items():
            name = "output" + "".join(f"[{key!r}]" for key in path[1:])
            yield self._expect(name, path, self._source_of(at), is_buffer=True)
        if not roles.results:
            yield self._expect("output", ("output",))
        named: dict[Path, str] = {("arguments", index): text for index, text in enumerate(labels)}
        named |= {("written", position): step.cpp_names[position] for position in python.written}
        skipped = {*roles.results.values(), *roles.scratch}
        for path, name in named.items():
            if path not in skipped and (at := self._source_of(path)):
                yield self._expect(f"{name} after the call", path, at)

    def _source_of(self, path: Path) -> Path:
        """Finds an argument in C++'s answer. The path is empty if C++ cannot change it."""
        if path[0] == "arguments" or path[1] in self._answer.written:
            return path
        assert self._outcome.step
        # To C++, a numpy array is a tensor.
        given = self._outcome.step.cpp_values["arguments"][path[1]]
        return ("arguments", self._arguments.index(given)) if torch.is_tensor(given) else ()

    def _state(self, cpp_names: Mapping[str, str]) -> Iterator[Expectation]:
        """Expects the weights after the step. The sides of a port report only changed ones."""
        python, answer, paired = self._outcome.python, self._answer, set(cpp_names.values())
        maps: dict[str, dict[str, Any]] = {
            group: {name: ANYTHING for name in getattr(answer, group) if name not in paired}
            for group in _STATE
        }
        for group in _STATE:
            for name in getattr(python, group):
                theirs = cpp_names.get(name, name)
                own = next((each for each in _STATE if theirs in getattr(answer, each)), group)
                maps[own][theirs] = self._value((group, name))
        if not (cpp_names or any(maps.values())):
            return
        for group, items in maps.items():
            value = {"map": [part for pair in items.items() for part in pair]}
            yield {"name": group, "at": [group], "value": value}

    def _gradients(self, labels: Sequence[str], weights: Sequence[Weight]) -> Iterator[Expectation]:
        for index, label in enumerate(labels):
            yield self._expect(f"the gradient of {label}", ("input_grad", index), is_gradient=True)
        links = {weight.name: [link.cpp_name for link in weight.links] for weight in weights}
        for name in self._outcome.python.param_grad:
            names = links.get(name, [name])
            reached = [each for each in names if self._answer.param_grad.get(each)] or names[:1]
            if len(reached) > 1:
                self.left_out.append(f"the gradient of {name}, which C++ has in several parts")
                continue
            path, at = ("param_grad", name), ("param_grad", reached[0])
            yield self._expect(f"the gradient of {name}", path, at, is_gradient=True)

    def of(self, weights: Sequence[Weight]) -> list[Expectation]:
        labels, outcome = self._arguments.labels, self._outcome
        found = [
            *self._results(labels),
            *self._state({weight.name: weight.links[0].cpp_name for weight in weights}),
        ]
        if not (outcome.python.raised or "no_gradients" in outcome.excuses):
            found += self._gradients(labels, weights)
        return found
