"""A C++ side that also writes down what it is asked, in the form of a recording's steps."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from parity.core.model.case import Case, Trial
from parity.core.model.observation import CONSTRUCTION, Answer, Observation
from parity.core.values.wire import Arguments, decode_request
from parity.engine.sides.cpp import CppSide
from parity.engine.sides.worker import Worker
from parity.ports.record.case_file import CaseFile

# The other commands only ask.
_CHANGING = (None, "give", "load")
_OF_THIS_RUN = ("device", "spool", "tensors")


class TapingSide(CppSide):
    def __init__(self, file: CaseFile, worker: Worker, case: Case, trial: Trial) -> None:
        super().__init__(worker, case, trial)
        self._file = file
        self.steps: list[dict[str, Any]] = []
        self.calls: dict[int, dict[str, Any]] = {}  # those of the steps, by their indices
        # As C++ gave them, before they were put under Python's names and into its forms.
        self.answers: dict[int, Observation] = {}
        self.arguments: dict[int, Arguments] = {}

    def _request(self, arguments: Arguments, seed: int = 0, **settings: Any) -> bytes:
        # Poisoned memory that was never written holds the same bytes here and in a replay.
        settings["is_poisoned"] = True
        request, file = super()._request(arguments, seed, **settings), self._file
        head, values, weights = decode_request(request)
        is_construction = arguments.step is self._trial.construction
        if (command := head.get("command")) == "give_file":
            stored = file.store(Path(weights["path"]).read_bytes(), torch.uint8)
            self.steps.append({"weights_file": stored})
        elif command in _CHANGING and not (is_construction and CONSTRUCTION in self.calls):
            own = {key: value for key, value in head.items() if key not in _OF_THIS_RUN}
            step = {"settings": own | ({"folder": "."} if "folder" in own else {})}
            parts = {
                "tensors": list(map(file.argument, head["tensors"])),
                "values": file.plain(values),
                "weights": file.plain(weights),
            }
            self.steps.append(step | {key: part for key, part in parts.items() if part})
            if not command:  # the construction comes first, and then each step in its order
                first = CONSTRUCTION if self._trial.construction else 0
                self.calls[first + len(self.calls)] = self.steps[-1]
        return request

    def _next_answer(self, index: int, arguments: Arguments) -> Answer:
        seen = super()._next_answer(index, arguments)
        self.arguments[index] = arguments
        if isinstance(seen, Observation):
            self.answers[index] = replace(seen)
        return seen
