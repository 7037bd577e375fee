"""The side of a port that Python can call, in any language. Nothing is compiled for it."""

from __future__ import annotations

import ctypes
import inspect
import math
import os
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle
from typing import Any

import cloudpickle
import torch

from parity.core.model.case import Case, Trial
from parity.core.model.errors import CaseError, WorkerLost, how_it_ended
from parity.core.model.notes import Note
from parity.core.model.observation import BY_TORCH, Answer, Observation
from parity.core.system.forks import Death, in_fork
from parity.core.system.spare import Server
from parity.core.system.watchdog import watchdog
from parity.core.values.seeding import isolated
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import tensors_in
from parity.core.values.wire import Arguments
from parity.engine.sides.accelerator import running_on
from parity.engine.sides.device_poison import device_poison
from parity.engine.sides.inside import Taps, tapping
from parity.engine.sides.opcheck import opcheck_findings
from parity.engine.sides.port_object import PortObject
from parity.engine.sides.python import PythonSide
from parity.engine.sides.raising import TorchErrors
from parity.engine.sides.side import Backend
from parity.engine.sides.threads import on_threads, usual_threads
from parity.judge.doubt import Around, plainly
from parity.judge.draws import Draws
from parity.judge.operators import Watcher, operator

_M_PERTURB, _POISON_IS_ON = -6, 0x100  # as in cpp/core/step.cpp
_OF_AN_EXTENSION = "RuntimeError", "NotImplementedError", "ValueError", "TypeError"


class _Recorder(Watcher):
    """Sees what a function of an extension does with operators, but not inside an operator."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self._sizes = set(sizes)
        self.records: dict[bytes, tuple[str, Snapshot, Sequence[float], None]] = {}

    def _note(self, name: str, values: Any, numbers: Sequence[float]) -> None:
        for tensor in tensors_in(values):
            if tensor.numel() in self._sizes:
                snapshot = Snapshot.of(tensor)
                self.records.setdefault(snapshot.data, (name, snapshot, numbers, None))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._note("", args, ())
        result = func(*args, **(kwargs or {}))
        self._note(operator(func).name, result, [n for n in args if type(n) in (int, float)])
        return result


def _of_taps(taps: Taps, sizes: Collection[int]) -> Iterable[tuple[str, Snapshot, Any, str]]:
    """As cpp/core/recording.cpp has them, with the label in the place of a call stack."""
    records: dict[bytes, tuple[str, Snapshot, Any, str]] = {}
    for label, snapshot in taps:
        if math.prod(snapshot.shape) in sizes:
            records.setdefault(snapshot.data, ("parity_tap", snapshot, (), label))
    return records.values()


@contextmanager
def _poisoned(poison: int, device: str) -> Iterator[None]:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, _POISON_IS_ON | poison)
    try:
        with device_poison(device, 0xFF ^ poison):
            yield
    finally:
        mallopt(_M_PERTURB, 0)


class Host:
    """Runs in the port's own process. That may be a new one, except between an object's steps."""

    def __init__(self, cases: Iterable[Case]) -> None:
        # A fork has its parent's objects at the same addresses.
        self._cases = {id(case.port): case for case in cases}
        self._earlier_results: list[torch.Tensor] = []
        self._poison = 0  # of the request in hand
        self._object: PortObject | None = None

    def __call__(self, request: bytes) -> bytes:
        method, key, trial, device, self._poison, *rest = pickle.loads(request)
        case = self._cases[key]
        assert case.port and case.port.built
        trial = replace(trial, python=case.port.built)
        os.chdir(case.port.folder)
        threads = (trial.probe and trial.probe.threads) or usual_threads()
        case = replace(case, checks=replace(case.checks, normalize=None, invariants=()))
        with isolated(0, trial.default_dtype), running_on(device), on_threads(threads):
            try:
                answer = getattr(self, method)(case, trial, device, *rest)
            except CaseError as error:
                answer = error
        return pickle.dumps(answer)

    def construct(
        self, case: Case, trial: Trial, device: str, weights_file: str | None
    ) -> tuple[Answer, bool]:
        """Also whether the port has asked for the file."""
        self.release()
        self._object = PortObject(case, trial, device)
        with _poisoned(self._poison, device):
            return self._object.make(weights_file), self._object.has_taken_the_file

    def release(self, *_: Any) -> None:
        if self._object:
            self._object.close()
            self._object = None

    def _held(self) -> PortObject:
        if not self._object:
            raise CaseError("The port's object is gone, as its process has ended.")
        return self._object

    def command(self, _case: Case, _trial: Trial, _device: str, name: str, *given: Any) -> Any:
        return getattr(self._held(), name)(*given)

    def _run(self, case: Case, trial: Trial, device: str, around: Around, backward: bool) -> Answer:
        if trial.construction:
            side: PythonSide = self._held().for_call(trial, around)
        else:
            side = PythonSide(case, trial, device, around)
        side.earlier_results = self._earlier_results
        arguments = side.arguments(0)
        step = arguments.step
        given = zip(range(step.cpp_values["given"]), step.cpp_values["arguments"], strict=False)
        # A tensor that is not among the labelled ones stands for an array.
        changing = (
            position
            for position, value in given
            if isinstance(value, list | dict)
            or (torch.is_tensor(value) and arguments.index(value) >= len(arguments.labels))
        )
        like = Observation(written=dict.fromkeys(changing), generators=[Snapshot(b"")])
        with _poisoned(self._poison, device):
            seen = side.step(0, arguments, like, backward)
        self._earlier_results = (
            side.earlier_results if trial.probe and trial.probe.keeps_results else []
        )
        return seen

    def step(self, case: Case, trial: Trial, device: str) -> Answer:
        seen = self._run(case, trial, device, plainly, True)
        if not isinstance(seen, Observation):
            return seen
        if (
            trial.probe
            and not trial.is_trace  # whose later calls would follow from one too many
            and seen.raised_in == BY_TORCH
            and self._is_own_check(case, trial, device, seen)
        ):
            seen.raised_in = "<extension>"
        if seen.drew and not (trial.probe and not trial.probe.is_compared):
            seen.draws = self._draws(case, trial, device)
        return seen

    def _draws(self, case: Case, trial: Trial, device: str) -> Sequence[Any]:
        def watched() -> Sequence[Any]:
            draws = Draws(device)
            self._run(case, trial, device, lambda _: draws, False)
            return draws.layouts

        # A further call would move an object's state on, so that one is made in a fork.
        layouts = in_fork(watched, watchdog.seconds) if trial.construction else watched()
        return () if isinstance(layouts, Death) else layouts

    def _is_own_check(self, case: Case, trial: Trial, device: str, seen: Observation) -> bool:
        """Whether an error that no line of Python has raised comes from the port's own C++."""
        message = seen.error or seen.backward_error or ""
        is_function = inspect.isfunction(trial.python) or inspect.ismethod(trial.python)
        is_python = is_function or trial.construction is not None
        # Python code that slips raises the other types by itself.
        if not message.startswith(_OF_AN_EXTENSION[:2] if is_python else _OF_AN_EXTENSION):
            return False
        errors = TorchErrors()
        self._run(case, trial, device, lambda _: errors, seen.error is None)
        return not errors.were_seen

    def record(
        self, case: Case, trial: Trial, device: str, sizes: Sequence[int], backward: bool
    ) -> Answer:
        recorder = _Recorder(sizes)
        with tapping() as taps:
            seen = self._run(case, trial, device, lambda _: recorder, backward)
        # A port that taps computes elsewhere, and its operators only pass the values on.
        records: Iterable[Any] = _of_taps(taps, set(sizes)) if taps else recorder.records.values()
        if isinstance(seen, Observation):
            seen.operators = list(records)
        return seen

    def opcheck(self, _: Case, trial: Trial, device: str) -> Sequence[Note]:
        return opcheck_findings(trial.python, trial.steps[0], device)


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
        if isinstance(seen, CaseError):
            raise seen
        return WorkerLost(seen.how) if isinstance(seen, WorkerLost) else seen

    def _call(self, method: str, index: int, arguments: Arguments, *rest: Any) -> Answer:
        alone = replace(self._trial.from_step(index), steps=(arguments.step,))
        seen: Answer = self.request(method, alone, *rest, poison=self._trial.poison_of_step(index))
        return seen

    def _command(self, name: str, *given: Any) -> Any:
        answer = self.request("command", replace(self._trial, steps=()), name, *given)
        if isinstance(answer, WorkerLost):
            raise answer
        return answer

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
        return self._call("record", index, arguments, sizes, backward)

    def lines_of(self, stack: str | None) -> Iterator[str]:
        return iter([stack] if stack else [])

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
        return Backend(
            device,
            lambda case, trial: BuiltSide(asks[0], device, case, trial),
            renew=renew,
            opcheck=opcheck,
        )

    def close(self) -> None:
        for server in self._servers:
            server.close()
