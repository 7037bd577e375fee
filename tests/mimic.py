"""A side on which Python plays the port, so that the executor and the judge run with no compiler."""

import sys
import traceback
from dataclasses import replace
from functools import partial

import torch
from safetensors.torch import load_file
from torch.overrides import TorchFunctionMode

import parity
from parity.core.model.errors import WorkerLost
from parity.core.model.observation import Observation
from parity.core.model.result import Result
from parity.core.values.seeding import isolated
from parity.core.values.snapshot import Snapshot, dtype_code
from parity.core.values.tensors import tensors_in
from parity.engine.examination import check
from parity.engine.sides.built import BuiltPorts
from parity.engine.sides.pairing import named_tensors
from parity.engine.sides.python import PythonSide
from parity.engine.sides.side import Backend
from parity.engine.sides.threads import on_threads
from parity.judge.draws import Draws


def is_plumbing(file):
    return file == __file__ or file.startswith(torch.__path__[0])


class Recorder(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, numbers = func.__name__, [a for a in args if type(a) in (int, float)]
        frame = next(
            f
            for f, _ in traceback.walk_stack(sys._getframe())
            if not is_plumbing(f.f_code.co_filename)
        )
        line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        self.seen += [("", t.detach().clone(), [], line) for t in tensors_in(args)]
        result = func(*args, **(kwargs or {}))
        self.seen += [(name, t.detach().clone(), numbers, line) for t in tensors_in(result)]
        return result


class Mimic:
    def __init__(self, port, case, trial):
        self._watcher = None
        self._given = {}
        port = partial(port, self._given) if case.port.takes else port
        trial = replace(trial, python=port, altered=None)
        self._side = PythonSide(case, trial, "cpu", lambda _: self._watcher)

    def _tensors(self):
        return named_tensors(self._side.module) if self._side.module is not None else {}

    def construct(self):
        self._watcher = Draws("cpu")
        return self._side._build()

    def step(self, index, arguments):
        given = arguments.step.cpp_values["arguments"][: arguments.step.cpp_values["given"]]
        lists = {n: None for n, value in enumerate(given) if isinstance(value, list | dict)}
        before = {name: Snapshot.of(tensor) for name, tensor in self._tensors().items()}
        self._watcher = Draws("cpu")
        seen = self._side.step(index, arguments, Observation(written=lists, generators=[None]))
        if isinstance(seen, WorkerLost):
            return WorkerLost(seen.how)
        seen.draws = self._watcher.layouts
        seen.parameters = {n: now for n, now in seen.parameters.items() if now != before[n]}
        seen.buffers = {n: now for n, now in seen.buffers.items() if now != before[n]}
        return seen

    def recorded_step(self, index, arguments, sizes, backward):
        self._watcher = Recorder()
        seen = self._side.step(index, arguments, backward=backward)
        distinct = {}
        for name, tensor, *rest in self._watcher.seen:
            if tensor.numel() in sizes:
                distinct.setdefault(Snapshot.of(tensor).data, (name, Snapshot.of(tensor), *rest))
        seen.operators = list(distinct.values())
        return seen

    def lines_of(self, stack):
        return iter([stack])

    def give(self, weights):
        given = self._given
        for name, tensor in weights.items():
            given[name] = given[tensor] if isinstance(tensor, str) else tensor.clone()

    def give_file(self, path):
        self._given |= {name: tensor.clone() for name, tensor in load_file(path).items()}

    def describe(self):
        if (module := self._side.module) is None:
            return None

        def described(named):
            return {
                name: (dtype_code(t.dtype), t.shape, id(t), t.data_ptr(), t.requires_grad)
                for name, t in named(remove_duplicate=False)
            }

        return {
            "parameters": described(module.named_parameters),
            "buffers": described(module.named_buffers),
            "training": {name: part.training for name, part in module.named_modules()},
        }

    def read(self, buffers_only=False):
        tensors = dict(self._side.module.named_buffers()) if buffers_only else self._tensors()
        return {name: Snapshot.of(tensor) for name, tensor in tensors.items()}

    def read_training(self):
        return {}

    def load(self, weights):
        for name, tensor in weights.items():
            self._tensors()[name].data.copy_(tensor)

    def close(self):
        self._side.close()


def judged(kind, python, port, name="case", cpp="unused", traced=None, **keywords):
    """The result of a Suite's `function`, `module` or `trace`, with `port` in C++'s place."""
    suite = parity.Suite()
    getattr(suite, kind)(name, python=python, cpp=cpp, **keywords)
    [declared] = suite
    backend = Backend("cpu", lambda case, trial: Mimic(port, case, trial), traced=traced)
    with isolated(0, torch.float32), on_threads(1):
        return check(declared.load(), backend, lambda *_: None, Result(name, name, "cpu", "error"))


def checked(python, port, *arguments, **keywords):
    """The result of a function whose port is a callable, as a user may give one."""
    suite = parity.Suite()
    suite.function("case", python=python, cpp=port, inputs=[arguments], **keywords)
    [case] = [declared.load() for declared in suite]
    backend = BuiltPorts([case], 0, may_fork=False).backend("cpu")
    with isolated(0, torch.float32), on_threads(1):
        return check(case, backend, lambda *_: None, Result("case", "case", "cpu", "error"))


def function(python, port, *arguments, **keywords):
    return judged("function", python, port, inputs=[arguments], **keywords)
