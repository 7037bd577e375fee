"""The C++ side of a trial, which runs in a worker. cpp/src/executor.cpp serves its requests."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import torch

from parity.core.model.case import Case, Step, Trial
from parity.core.model.errors import WorkerLost
from parity.core.model.observation import Answer, Observation
from parity.core.system.forks import in_fork
from parity.core.system.source_lines import own_lines
from parity.core.system.spare import Spare
from parity.core.values.crossing import NamedItems
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import map_leaves
from parity.core.values.wire import Arguments, Command, decode_response, observation_of
from parity.engine.sides.hazards import hazard_in
from parity.engine.sides.side import Backend
from parity.engine.sides.worker import Worker


def _decoded(response: bytes | WorkerLost) -> Answer:
    try:
        return response if isinstance(response, WorkerLost) else decode_response(response)
    except ValueError:
        return WorkerLost("overwrites memory that is not its own: its answer is garbled")


def _add_unwritten(seen: Observation, arguments: Arguments) -> None:
    """What C++ takes by value or as const stays as it was, though Python may change its own."""

    def as_seen(value: Any) -> Any:
        if isinstance(value, NamedItems):
            return map_leaves(value.items, as_seen)
        return seen.arguments[arguments.index(value)] if isinstance(value, torch.Tensor) else value

    step, written = arguments.step, dict(seen.written)
    for position, value in enumerate(step.cpp_values["arguments"][: step.cpp_values["given"]]):
        # A tensor that Python was not passed is one of its numpy arrays.
        is_array = isinstance(value, torch.Tensor) and arguments.index(value) >= len(
            arguments.labels
        )
        if position not in written and (is_array or isinstance(value, list | dict | NamedItems)):
            written[position] = map_leaves(value, as_seen)
    seen.written = written


class CppSide:
    """It asks the worker for each answer that has not come with a batch."""

    def __init__(self, worker: Worker, case: Case, trial: Trial) -> None:
        self.worker, self._case, self._trial = worker, case, trial
        self._answers: deque[bytes | Answer] = deque()
        self._sweeps = trial.is_sweep
        self._reseeds = cycle((0, 1))  # every other construction gets another seed

    def _request(self, arguments: Arguments, seed: int = 0, **settings: Any) -> bytes:
        return arguments.request(self._case, self.worker.device, seed, **settings)

    def _with_hazard(self, seen: Answer) -> Answer:
        if isinstance(seen, Observation) and seen.hazard_report:
            worker = self.worker
            seen.hazard = hazard_in(seen.hazard_report, worker.library_path, worker.library)
        return seen

    def _ask(self, arguments: Arguments, seed: int = 0, **settings: Any) -> Answer:
        response = self.worker.ask(self._request(arguments, seed, **settings))
        return self._with_hazard(_decoded(response))

    def _of_step(self, index: int) -> dict[str, Any]:
        seed, of_draws = self._trial.seed_of_step(index), self._trial.seed_of_draws(index)
        settings = {"seed": seed}
        if of_draws != seed:
            settings["draws_seed"] = of_draws
        if poison := self._trial.poison_of_step(index):
            settings["poison"] = poison
        return settings

    def _construction(self) -> Arguments:
        assert self._trial.construction
        return Arguments(self._trial, self._trial.construction)

    def _sweep_request(self, start: int) -> bytes:
        steps = enumerate(self._trial.steps[start:], start)
        points: Any = [(self._trial.seed_of_step(index), step.cpp_values) for index, step in steps]
        return self._request(Arguments(self._trial, Step(cpp_values=points)), sweep=True)

    def requests(
        self, weights: Mapping[str, torch.Tensor], steps: Sequence[Arguments]
    ) -> list[bytes]:
        """Those of the whole trial. `weights` are loaded right after the construction."""
        trial = self._trial
        if trial.is_sweep:
            return [self._sweep_request(0)]
        built = trial.construction and self._request(
            self._construction(), trial.seed, weights=weights
        )
        calls = (self._request(step, **self._of_step(n)) for n, step in enumerate(steps))
        return [built, *calls] if built else list(calls)

    def receive(self, responses: Iterable[bytes | WorkerLost], start: int = 0) -> None:
        if not self._sweeps:
            self._answers += responses
            return
        [whole] = map(_decoded, responses)
        if isinstance(whole, Observation):
            self._answers += map(observation_of, whole.output)
        elif whole.timed_out:
            rest = len(self._trial.steps) - start - 1
            how = f"{whole.how}, at this call or one of the next {rest}"
            self._answers.append(WorkerLost(how, timed_out=True))
        else:  # one request for each call shows which of them crashes
            self._sweeps = False

    def _next(self) -> Answer:
        answer = self._answers.popleft()
        return self._with_hazard(_decoded(answer) if isinstance(answer, bytes) else answer)

    def construct(self) -> Answer:
        if self._answers:
            return self._next()
        # Under Python's seed, a weight that the loader drops could start with the right values.
        loads = self._case.port and self._case.port.weights == "own"
        return self._ask(self._construction(), self._trial.seed + next(self._reseeds) + bool(loads))

    def _next_answer(self, index: int, arguments: Arguments) -> Answer:
        if self._sweeps and not self._answers:  # the last answer was cut short for its size
            self.receive([self.worker.ask(self._sweep_request(index))], index)
        if self._answers:
            return self._next()
        return self._ask(arguments, **self._of_step(index))

    def step(self, index: int, arguments: Arguments) -> Answer:
        seen = self._next_answer(index, arguments)
        is_port = self._case.policy.is_hand_written and not self._trial.is_sweep
        if is_port and isinstance(seen, Observation) and seen.error is None and seen.absent is None:
            _add_unwritten(seen, arguments)
        return seen

    def recorded_step(
        self, index: int, arguments: Arguments, sizes: Sequence[int], backward: bool
    ) -> Answer:
        seed = self._trial.seed_of_step(index)
        seen = self._ask(arguments, seed, backward=backward, record=sizes)
        if isinstance(seen, Observation) and seen.error is None and seen.absent is None:
            _add_unwritten(seen, arguments)
        return seen

    def _frames(self, stack: Any) -> list[tuple[str, int]]:
        return [(library or self.worker.library_path, offset) for library, offset in stack]

    def lines_of(self, stack: Any) -> Iterator[str]:
        return own_lines(self._frames(stack))

    def _command(self, command: Command, **settings: Any) -> Observation:
        answer = self._ask(Arguments(self._trial, Step()), command=command, **settings)
        if isinstance(answer, WorkerLost):
            raise answer
        return answer

    def describe(self) -> Mapping[str, Any] | None:
        description: Mapping[str, Any] | None = self._command("describe").output
        return description

    def read(self, *, buffers_only: bool = False) -> Mapping[str, Snapshot]:
        state = self._command("read_buffers" if buffers_only else "read")
        return {**state.parameters, **state.buffers}

    def read_training(self) -> Mapping[str, Mapping[str, Any]]:
        return self._command("read_training").output or {}

    def load(self, weights: Mapping[str, torch.Tensor]) -> None:
        self._command("load", weights=weights)

    def give(self, weights: Mapping[str, torch.Tensor | str]) -> None:
        self._command("give", weights=weights)

    def give_file(self, path: str) -> None:
        self._command("give_file", weights={"path": path})

    def close(self) -> None:
        """A port's object may be large, and Python's replays need the memory."""
        if self._case.policy.may_be_large and self._trial.construction and self.worker.is_running:
            self._ask(Arguments(self._trial, Step()), command="release")


def backend_on(worker: Worker, spare: Spare | None = None) -> Backend:
    forking = spare.in_fork if spare else in_fork
    return Backend(worker.device, partial(CppSide, worker), forking, worker.renew)
