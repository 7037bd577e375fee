"""A Python object and its port, side by side. Each step ends on both before the next begins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from parity.judge.compare import Mismatch, compare_values
from parity.locate.loader import loading_faults
from parity.model.case import Case, Step, Trial
from parity.model.errors import CaseError, WorkerLost
from parity.model.observation import Observation
from parity.run.trial import Answer, Outcome, answer_in, compared, output_of, step_seed
from parity.sides.original import STATISTICS, Original
from parity.sides.weights import Pairing, Weight, cpp_tensors, named_tensors, pair_weights
from parity.sides.worker import Worker
from parity.values.crossing import plain_argument
from parity.values.positions import Positions
from parity.values.snapshot import Snapshot
from parity.values.wire import Arguments

_LOAD_BYTES = 1 << 25  # of weights in one request


def _summed(gradients: Sequence[Snapshot]) -> Snapshot | None:
    if len(gradients) < 2:
        return next(iter(gradients), None)
    total = gradients[0].tensor()
    for gradient in gradients[1:]:
        total += gradient.tensor() if gradient.shape == total.shape else gradient.tensor().t()
    return Snapshot.of(total, may_spool=True)


class Twins(ExitStack):
    def __init__(self, case: Case, trial: Trial, worker: Worker) -> None:
        super().__init__()
        assert case.port
        self._case = case
        self._port = case.port
        self._trial = trial
        self._worker = worker
        self._positions: dict[str, Positions] = {}
        self.pairing = Pairing()
        self.untied: list[Weight] = []  # tied in Python, and so far not seen to be in C++
        self.modes_differ = ""  # as built
        self.python = self.enter_context(Original(case, trial, worker.device))
        self.callback(lambda: worker.is_running and self._ask(Step(), command="release"))

    def _ask(self, step: Step, seed: int = 0, **settings: Any) -> Answer:
        arguments = Arguments(self._trial, step)  # which keeps its files until C++ has answered
        return answer_in(
            self._worker.ask(arguments.request(self._case, self._worker.device, seed, **settings))
        )

    def _command(self, command: str, **settings: Any) -> Observation:
        if isinstance(answer := self._ask(Step(), command=command, **settings), WorkerLost):
            raise answer
        return answer

    def _build_cpp(self, attempt: int) -> Answer:
        assert self._trial.construction
        # Under Python's seed, a weight that the loader drops could start with the right values.
        seed = self._trial.seed + attempt * (self._port.weights == "own")
        return self._ask(self._trial.construction, seed)

    def construct(self) -> Outcome:
        self.python.build()
        built = compared(self._case, None, Observation(), self._build_cpp(1), ())
        module = self.python.module
        if built.lost or built.mismatches or module is None:
            self.pairing.can_run = not (built.lost or built.mismatches)
            return built
        if not (description := self._command("describe").output):
            if self._port.kind == "module" and named_tensors(module):
                raise CaseError(
                    "`cpp` makes no torch::nn::Module, so its weights have no names. For a wrapper "
                    "or a TorchScript module that loads its own, use suite.function with a lambda."
                )
            return built
        self.pairing = pair_weights(module, cpp_tensors(description), self._port)
        self.untied = [weight for weight in self.pairing.weights if weight.is_untied]
        self.modes_differ = _mode_difference(module, description["training"])
        built.mismatches = list(self.pairing.mismatches)
        if self._port.weights == "own":
            built.mismatches += self._loading_faults()
        self.python.use(self.pairing.weights)
        if self._port.weights == "copy" and self.pairing.can_run:
            self._note_constants()
            self._copy_weights()
        return built

    def _note_constants(self) -> None:
        """Copying would hide a wrong constant, which a port without a loader ships."""
        assert self.python.module is not None
        tensors = named_tensors(self.python.module)
        built = self._by_python_names(self._command("read_buffers").buffers)
        for weight in self.pairing.weights:
            if weight.name in built and weight.is_saved and not weight.name.endswith(STATISTICS):
                ours, theirs = (
                    self.python.snapshot_as_cpp(weight, tensors[weight.name]),
                    built[weight.name],
                )
                if theirs.tensor().any() and any(
                    compare_values("init", "", (), ours, theirs, self._case.checks)
                ):
                    self.pairing.notes.append(
                        f"the copy replaced other values that C++ gives its buffer {weight.name}"
                    )

    def _copy_weights(self) -> None:
        assert self.python.module is not None
        tensors, batch, size = named_tensors(self.python.module), {}, 0
        # A buffer that no checkpoint holds is the port's own to compute.
        for link in (link for w in self.pairing.weights if w.is_saved for link in w.links):
            batch[link.cpp_name] = link.transform(tensors[link.name].detach())
            size += batch[link.cpp_name].nbytes
            if size > _LOAD_BYTES:
                self._command("load", weights=batch)
                batch, size = {}, 0
        self._command("load", weights=batch)

    def _read_cpp(self) -> dict[str, Snapshot]:
        state = self._command("read")
        return self._by_python_names({**state.parameters, **state.buffers})

    def _loading_faults(self) -> list[Mismatch]:
        assert self.python.module is not None

        def build_again() -> dict[str, Snapshot]:
            self._build_cpp(2)
            return self._read_cpp()

        tensors, misshapen = (
            named_tensors(self.python.module),
            {m.where for m in self.pairing.mismatches},
        )
        python = {
            w.name: self.python.snapshot_as_cpp(w, tensors[w.name]) for w in self.pairing.weights
        }
        cpp = {name: value for name, value in self._read_cpp().items() if name not in misshapen}
        return list(loading_faults(python, cpp, build_again, self._case.checks))

    def _by_python_names(self, tensors: Mapping[str, Snapshot]) -> dict[str, Snapshot]:
        names = ((weight.name, weight.links[0].cpp_name) for weight in self.pairing.weights)
        return {name: tensors[cpp_name] for name, cpp_name in names if cpp_name in tensors}

    def _translate(self, cpp: Observation) -> None:
        changed = self._by_python_names({**cpp.parameters, **cpp.buffers})
        kinds = {weight.name: weight.kind for weight in self.pairing.weights}
        cpp.parameters = {n: value for n, value in changed.items() if kinds[n] == "parameter"}
        cpp.buffers = {n: value for n, value in changed.items() if kinds[n] == "buffer"}
        gradients = {}
        for weight in self.pairing.weights:
            reached = [grad for link in weight.links if (grad := cpp.param_grad.get(link.cpp_name))]
            gradients[weight.name] = _summed(reached)
            # `head->weight = embedding->weight` ties them, and leaves the old one registered.
            if len(reached) == 1 and weight in self.untied:
                self.untied.remove(weight)
        cpp.param_grad = gradients

    def bound(self, index: int) -> Step:
        """The step with its arguments in C++'s order, which only the Python object knows."""
        step, subject = self._trial.steps[index], self.python.subject
        if step.method not in self._positions:
            name = step.method or "forward"
            if not (hasattr(type(subject), name) or hasattr(subject, name)):
                raise CaseError(f"Python's {type(subject).__name__} has no attribute `{name}`.")
            is_property = isinstance(getattr(type(subject), name, None), property)
            target = None if is_property else getattr(subject, name)
            self._positions[step.method] = Positions(target if callable(target) else lambda: None)
        positions = self._positions[step.method]
        args = tuple(plain_argument(value, "") for value in step.args)
        kwargs = {name: plain_argument(value, "") for name, value in step.kwargs.items()}
        return replace(
            step,
            arg_names=positions.names(len(args)),
            cpp_values=positions.cpp_values(args, kwargs),
        )

    def run_cpp(self, index: int, step: Step, **settings: Any) -> Answer:
        return self._ask(step, step_seed(self._trial, index), **settings)

    def step(self, index: int) -> Outcome:
        step = self.bound(index)
        cpp, arguments = self.run_cpp(index, step), Arguments(self._trial, step)
        if isinstance(cpp, Observation):
            self._translate(cpp)
        python = self.python.step(step, arguments, step_seed(self._trial, index), output_of(cpp))
        return compared(self._case, step, python, cpp, arguments.labels)


def _mode_difference(module: Any, cpp_training: Mapping[str, bool]) -> str:
    for name, part in module.named_modules():
        if cpp_training.get(name, part.training) != part.training:
            subject = f"its {name}" if name else "it"
            if part.training:
                return f"C++ starts {subject} in eval mode, Python in train: `python` lacks eval()"
            return (
                f"C++ starts {subject} in train mode, and Python in eval mode: a forgotten eval()"
            )
    return ""
