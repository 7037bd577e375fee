"""The side of a port that Python can call, in any language. Nothing is compiled for it."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import cloudpickle
import torch

from parity.core.model.case import Case, Trial
from parity.core.model.errors import BuildError, CaseError, WorkerLost, how_it_ended
from parity.core.model.notes import Note
from parity.core.model.observation import Answer
from parity.core.model.reach import Followed, Reached
from parity.core.system.forks import Death
from parity.core.system.spare import Server
from parity.core.values.snapshot import Snapshot
from parity.core.values.wire import Arguments
from parity.engine.sides import kernel_extensions
from parity.engine.sides.host import Host
from parity.engine.sides.side import Backend

Ask = Callable[[bytes], bytes | Death]


class BuiltSide:
    """Asks the host for each answer."""

    def __init__(self, ask: Ask, device: str, case: Case, trial: Trial) -> None:
        self._ask, self._device, self._case, self._trial = ask, device, case, trial
        self._reseeds = cycle((0, 1))  # every other construction gets another seed
        self._weights_file: str | None = None
        self._files = ExitStack()
        self._has_object = self.has_taken_the_file = False

    def request(self, method: str, trial: Trial, *rest: Any, poison: int = 0) -> Any:
        # The host has the callable, and the original need not be pickled.
        head = method, id(self._case.port), replace(trial, python=print, altered=None), self._device
        answer = self._ask(cloudpickle.dumps((*head, poison, *rest)))
        if isinstance(answer, Death):
            self._has_object = False
            how = "did not finish a call in time (--parity-timeout)"
            return WorkerLost(
                how if answer.timed_out else how_it_ended(answer.status), "C++", answer.timed_out
            )
        seen = pickle.loads(answer)
        if isinstance(seen, CaseError | BuildError):
            raise seen
        return WorkerLost(seen.how) if isinstance(seen, WorkerLost) else seen

    def _call(self, method: str, index: int, arguments: Arguments, *rest: Any) -> Answer:
        alone = replace(self._trial.from_step(index), steps=(arguments.step,))
        seen: Answer = self.request(method, alone, *rest, poison=self._trial.poison_of_step(index))
        return seen

    def _answer(self, method: str, *given: Any) -> Any:
        answer = self.request(method, replace(self._trial, steps=()), *given)
        if isinstance(answer, WorkerLost):
            raise answer
        return answer

    def _command(self, name: str, *given: Any) -> Any:
        return self._answer("command", name, *given)

    def offer_file(self, path: str | None, files: ExitStack) -> None:
        self._weights_file = path
        self._files.push(files)

    def construct(self) -> Answer:
        # Under Python's seed, a weight that the loader drops could start with the right values.
        loads = self._case.port and self._case.port.weights == "own"
        seed = self._trial.seed + next(self._reseeds) + bool(loads)
        self._has_object = True
        trial = replace(self._trial, steps=(), seed=seed)
        answer = self.request("construct", trial, self._weights_file)
        if isinstance(answer, WorkerLost):
            return answer
        built: Answer
        built, self.has_taken_the_file = answer
        return WorkerLost(built.how) if isinstance(built, WorkerLost) else built

    def step(self, index: int, arguments: Arguments) -> Answer:
        return self._call("step", index, arguments)

    def recorded_step(
        self, index: int, arguments: Arguments, sizes: Sequence[int], backward: bool
    ) -> Answer:
        return self._call("record", index, arguments, sizes, backward, False)

    def lines_of(self, stack: tuple[str, ...]) -> Iterator[str]:
        return iter(stack)

    def describe(self) -> Mapping[str, Any] | None:
        description: Mapping[str, Any] | None = self._command("describe")
        return description

    def read(self, *, buffers_only: bool = False) -> Mapping[str, Snapshot]:
        return dict(self._command("read", buffers_only))

    def read_training(self) -> Mapping[str, Mapping[str, Any]]:
        return dict(self._command("read_training"))

    def load(self, weights: Mapping[str, torch.Tensor]) -> None:
        self._command("load", {name: tensor.cpu() for name, tensor in weights.items()})

    def close(self) -> None:
        with self._files:
            if self._has_object:
                self._has_object = False
                self.request("release", replace(self._trial, steps=()))


class TracedBuiltSide(BuiltSide):
    """Also shows what the extensions that were built for the stand-in store and reach."""

    def step(self, index: int, arguments: Arguments) -> Answer:
        return self._call("follow", index, arguments)

    def recorded_step(
        self, index: int, arguments: Arguments, sizes: Sequence[int], backward: bool
    ) -> Answer:
        return self._call("record", index, arguments, sizes, backward, True)

    def start_following(self) -> Followed:
        followed: Followed = self._answer("followed")
        return followed

    def reached(self) -> Reached:
        reached: Reached = self._answer("reached", True)
        return reached

    def work_so_far(self) -> int:
        reached: Reached = self._answer("reached", False)
        return reached.work


class BuiltPorts:
    """Made before this process uses a device. Without `may_fork`, the ports run in it."""

    def __init__(self, cases: Iterable[Case], seconds: float, may_fork: bool) -> None:
        self._host = Host(cases)
        # opcheck spends seconds on imports, so its process lasts from case to case.
        self._servers = (
            [Server(self._host, seconds), Server(self._host, seconds)] if may_fork else []
        )

    def backend(self, device: str) -> Backend:
        asks: list[Ask] = [server.ask for server in self._servers] or [self._host] * 2

        def renew(restart: bool) -> None:
            if restart and self._servers:
                self._servers[0].restart()

        def opcheck(case: Case, trial: Trial) -> Sequence[Note] | WorkerLost:
            side = BuiltSide(asks[1], device, case, trial)
            found: Sequence[Note] | WorkerLost = side.request("opcheck", trial.from_step(0))
            return found

        renew(True)
        runs_kernels = bool(kernel_extensions.loaded) and device != "cpu"
        return Backend(
            device,
            partial(BuiltSide, asks[0], device),
            renew=renew,
            opcheck=opcheck,
            traced=partial(TracedBuiltSide, asks[0], device) if runs_kernels else None,
            runs_kernels=runs_kernels,
        )

    def close(self) -> None:
        for server in self._servers:
            server.close()
