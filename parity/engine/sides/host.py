"""Runs a port that Python can call, in that port's own process. built.py is the other end."""

from __future__ import annotations

import ctypes
import inspect
import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from parity.core.model.case import Case, Trial
from parity.core.model.errors import BuildError, CaseError
from parity.core.model.notes import Note
from parity.core.model.observation import BY_TORCH, Answer, Observation
from parity.core.model.reach import Followed, Reached
from parity.core.system.forks import Death, in_fork
from parity.core.system.watchdog import watchdog
from parity.core.values.seeding import isolated
from parity.core.values.snapshot import Snapshot
from parity.engine.sides import kernel_extensions
from parity.engine.sides.accelerator import running_on
from parity.engine.sides.built_records import Recorder, records_of_taps
from parity.engine.sides.device_poison import device_poison
from parity.engine.sides.extension_calls import extension_calls
from parity.engine.sides.inside import tapping
from parity.engine.sides.opcheck import opcheck_findings
from parity.engine.sides.port_object import PortObject
from parity.engine.sides.programs import crashed_programs
from parity.engine.sides.python import PythonSide
from parity.engine.sides.raising import TorchErrors
from parity.engine.sides.threads import on_threads, usual_threads
from parity.judge.doubt import Around, plainly
from parity.judge.draws import Draws

_M_PERTURB, _POISON_IS_ON = -6, 0x100  # as in cpp/core/step.cpp
_OF_AN_EXTENSION = "RuntimeError", "NotImplementedError", "ValueError", "TypeError"


@contextmanager
def _poisoned(poison: int, device: str) -> Iterator[None]:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, _POISON_IS_ON | poison)
    try:
        with device_poison(device, 0xFF ^ poison):
            yield
    finally:
        mallopt(_M_PERTURB, 0)


def _with_hazard(seen: Answer) -> Answer:
    hazard = kernel_extensions.take_hazard()
    if isinstance(seen, Observation):
        seen.hazard = hazard
    return seen


class Host:
    """Runs in the port's own process. That may be a new one, except between an object's steps."""

    def __init__(self, cases: Iterable[Case]) -> None:
        # A fork has its parent's objects at the same addresses.
        self._cases = {id(case.port): case for case in cases}
        self._earlier_results: list[torch.Tensor] = []
        self._poison = 0  # of the request in hand
        self._object: PortObject | None = None
        self._calls_an_extension: dict[int, bool] = {}  # by port, as its first call has shown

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
            except (CaseError, BuildError) as error:
                answer = error
        return pickle.dumps(answer)

    def construct(
        self, case: Case, trial: Trial, device: str, weights_file: str | None
    ) -> tuple[Answer, bool]:
        """Also whether the port has asked for the file."""
        self.release()
        self._object = PortObject(case, trial, device)
        with _poisoned(self._poison, device):
            built = self._object.make(weights_file)
        return _with_hazard(built), self._object.has_taken_the_file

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
        is_known = not trial.construction or id(case.port) in self._calls_an_extension
        with _poisoned(self._poison, device), extension_calls(not is_known) as called:
            seen = _with_hazard(side.step(0, arguments, like, backward))
        if trial.construction and isinstance(seen, Observation):
            seen.calls_an_extension = self._calls_an_extension.setdefault(
                id(case.port), bool(called)
            )
        self._earlier_results = (
            side.earlier_results if trial.probe and trial.probe.keeps_results else []
        )
        return seen

    def step(self, case: Case, trial: Trial, device: str) -> Answer:
        with crashed_programs() as crashed:
            seen = self._run(case, trial, device, plainly, True)
        if not isinstance(seen, Observation):
            return seen
        if crashed and seen.raised_in:
            seen.raised_in = BY_TORCH  # so it is no refusal
        elif (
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
        self,
        case: Case,
        trial: Trial,
        device: str,
        sizes: Sequence[int],
        backward: bool,
        with_stores: bool,
    ) -> Answer:
        recorder = Recorder(sizes)
        with tapping() as taps, kernel_extensions.tracing(recorder.count, with_stores) as stores:
            seen = self._run(case, trial, device, lambda _: recorder, backward)
        if isinstance(seen, Observation):
            # A port that taps computes elsewhere, and its operators only pass the values on.
            seen.operators = (
                records_of_taps(taps, sizes) if taps else [*recorder.records.values(), *stores]
            )
        return seen

    def follow(self, case: Case, trial: Trial, device: str) -> Answer:
        with kernel_extensions.following():
            return self._run(case, trial, device, plainly, True)

    def reached(self, _case: Case, _trial: Trial, _device: str, takes_points: bool) -> Reached:
        return kernel_extensions.reached(takes_points)

    def followed(self, *_: Any) -> Followed:
        return kernel_extensions.followed()

    def opcheck(self, _: Case, trial: Trial, device: str) -> Sequence[Note]:
        return opcheck_findings(trial.python, trial.steps[0], device)
