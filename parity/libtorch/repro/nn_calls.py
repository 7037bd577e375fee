"""The program for a function or module of torch.nn."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import torch

from parity.core.model.calls import Call
from parity.core.model.case import Checks, Step
from parity.core.values.seeding import isolated
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import tensors_in
from parity.core.values.wire import Arguments
from parity.engine.sides.python import PythonSide
from parity.libtorch.apis.driver import Definitions
from parity.libtorch.apis.nn.adapter import Adapter
from parity.libtorch.apis.nn.module_methods import COMMON, ModuleCalls
from parity.libtorch.repro.cpp_values import cpp_arguments, cpp_options, cpp_value
from parity.libtorch.repro.example import Example
from parity.libtorch.repro.program import Program, braces, cpp_dtype, cpp_scalar
from parity.libtorch.repro.script_calls import CallWriter
from parity.libtorch.surface.spelling import TAKES_GRADIENTS


def _parts(value: Any, python: str, cpp: str, fields: list[str]) -> Iterator[tuple[str, str, Any]]:
    """Yields both expressions of each tensor or number in an output.

    `fields` names the parts of a struct.
    """
    if isinstance(value, list):
        for index, item in enumerate(value):
            is_named = len(value) == len(fields)
            inner = f"{cpp}.{fields[index]}" if is_named else f"std::get<{index}>({cpp})"
            yield from _parts(item, f"{python}[{index}]", inner, fields)
    elif value is not None:
        yield python if isinstance(value, Snapshot) else f"float({python})", cpp, value


class _ProgramWriter:
    def __init__(self, example: Example, adapter: Adapter) -> None:
        self.program = Program(example.trial)
        self._example, self._adapter, self._cpp = example, adapter, adapter.pairing.cpp
        difference = example.difference
        self._differentiates = "grad" in difference.aspect or difference.where == "backward"
        definitions = Definitions(ModuleCalls, {"type": f"{self._cpp.label}Impl"})
        self._calls = CallWriter(self.program, definitions, difference.where, ("module", "given"))

    def _python_arguments(self, step: Step) -> str:
        wanted = set(map(id, step.differentiate)) if self._differentiates else set()
        for name, value in step.named_arguments().items():
            for tensor in tensors_in(value):
                self.program.declare(
                    name, tensor, ".requires_grad_()" if id(tensor) in wanted else ""
                )
        return self.program.printer.arguments(Call(step.args, step.kwargs))

    def _construct(self, step: Step) -> None:
        program, trial, label = self.program, self._example.trial, self._cpp.label
        python = self._python_arguments(step)
        cpp = cpp_options(program, self._cpp.options, step.cpp_values)
        program.seed(trial.seed)
        program.add(
            f"module = {self._adapter.api.python_name}({python})", f"auto module = {label}({cpp});"
        )
        if self._example.outcome.step is None:
            return
        reference = PythonSide(self._adapter.case(list, Checks()), trial, "cpu")
        with isolated(trial.seed, trial.default_dtype):
            reference.construct()
        if reference.module is None:
            return
        for name, weight in reference.module.named_parameters():
            python, cpp = program.constant(name, weight.detach())
            program.add(
                f"module.get_parameter({name!r}).data.copy_({python})",
                f"module->named_parameters()[{cpp_scalar(name)}].data().copy_({cpp});",
            )

    def _method(self, step: Step) -> None:
        python, values = self._python_arguments(step), step.cpp_values
        if step.method == "from_pretrained":
            weight = self.program.declare("embeddings", values["embeddings"])
            options = cpp_options(self.program, self._cpp.pretrained, values)
            made = f"{self._cpp.label}::from_pretrained({weight}, {options})"
            self.program.add(f"module = module.from_pretrained({python})", f"module = {made};")
        elif step.method == "set_options":
            assert self._cpp.options
            for (name, value), cpp_name in zip(step.kwargs.items(), values, strict=True):
                text = cpp_value(self.program, name, value, self._cpp.options.fields[cpp_name])
                self.program.add(
                    f"module.{name} = {value!r}", f"module->options.{cpp_name}({text});"
                )
        else:
            if step.method == "given_tensors":
                self._declare_given()
            self._calls.write(step.method, values)

    def _declare_given(self) -> None:
        trial = self._example.trial
        made = [trial.construction, *(s for s in trial.steps if s.method == "from_pretrained")]
        tensors = tensors_in([step.named_arguments() for step in made if step])
        names = [name for tensor in tensors if (name := self.program.names.get(id(tensor)))]
        python = ", ".join(f"{name!r}: {name}" for name in names)
        cpp = ", ".join(f'{{"{name}", {name}}}' for name in names)
        self.program.add(
            f"given = {{{python}}}", f"std::map<std::string, torch::Tensor> given{{{cpp}}};"
        )

    def _position_of(self, step: Step) -> int:
        return next(n for n, own in enumerate(self._example.trial.steps) if own is step)

    def _seed_of(self, step: Step) -> int:
        return self._example.trial.seed_of_step(self._position_of(step))

    def _call(self, step: Step, is_last: bool) -> None:
        program, signature = self.program, self._cpp.methods[step.cpp_method]
        python = self._python_arguments(step)
        cpp = cpp_arguments(
            program, signature, None if self._cpp.is_module else self._cpp.options, step.cpp_values
        )
        if signature.name in TAKES_GRADIENTS:
            python, cpp = self._on_gradients(step, python, cpp)
        if self._cpp.is_module and step.mode != "as_built":
            program.add(f"module.{step.mode}()", f"module->{step.mode}();")
        program.seed(self._seed_of(step))
        if self._cpp.is_module:
            target = f"module.{step.method}" if step.method else "module"
            cpp_prefix = "module->"
        else:
            target = self._adapter.api.python_name
            cpp_prefix = self._cpp.label.removesuffix(self._cpp.name)
        python, cpp = f"{target}({python})", f"{cpp_prefix}{signature.name}({cpp});"
        if is_last and not signature.is_void:
            python, cpp = f"output = {python}", f"auto output = {cpp}"
        program.add(python, cpp)

    def _on_gradients(self, step: Step, python: str, cpp: str) -> tuple[str, str]:
        gradients = [
            self.program.names[id(tensor)] for tensor in tensors_in(step.cpp_values["parameters"])
        ]
        self.program.add("parameters = []", "std::vector<torch::Tensor> parameters;")
        for name in gradients:
            self.program.add(
                f"parameters.append(torch.zeros_like({name}))\nparameters[-1].grad = {name}",
                f"parameters.push_back(torch::zeros_like({name}));\nparameters.back().mutable_grad() = {name};",
            )
        python = re.sub(r"\[.*?\]", "parameters", python, count=1)
        return python, re.sub(r"^.*\}", "parameters", cpp)

    def _show_tensor(self, label: str, python: str, cpp: str) -> None:
        """Shows the tensor, or its gradient if that is what differs."""
        if self._differentiates:
            self.program.show(f"{label}.grad", f"{python}.grad", f"{cpp}.grad()")
        else:
            self.program.show(label, python, cpp)

    def _backward(self, step: Step, parts: list[tuple[str, str, Any]]) -> None:
        seed, terms = self._seed_of(step), []
        tensors = [part for part in parts if isinstance(part[2], Snapshot)]
        for number, (python, cpp, value) in enumerate(tensors, start=1):
            if value.dtype.is_floating_point:
                self.program.seed(seed + number)
                self.program.add(
                    f"loss{number} = ({python} * torch.randn({list(value.shape)}, dtype=torch.float64)).sum()",
                    f"auto loss{number} = ({cpp} * torch::randn({braces(value.shape)}, torch::kFloat64)).sum();",
                )
                terms.append(f"loss{number}")
        total = f"({' + '.join(terms)})" if len(terms) > 1 else "".join(terms)
        self.program.add(f"{total}.backward()", f"{total}.backward();")

    def _output_fields(self, step: Step) -> list[str]:
        """Names the parts of C++'s output, if that is a struct."""
        if self._cpp.name == "AdaptiveLogSoftmaxWithLoss":
            return ["output", "loss"]
        if step.cpp_method == "packed" or self._cpp.name.startswith("pack_"):
            return ["data()", "batch_sizes()", "sorted_indices()", "unsorted_indices()"]
        return []

    def _show_difference(self, step: Step | None) -> None:
        example, program = self._example, self.program
        python, where = example.outcome.python, example.difference.where
        is_call, parts = step is not None and step.cpp_method in self._cpp.methods, []
        if step and is_call:
            parts = list(_parts(python.output, "output", "output", self._output_fields(step)))
        if step and self._differentiates:
            self._backward(step, parts)
        arguments = Arguments(example.trial, step or Step())
        inputs = dict(zip(arguments.labels, arguments.originals, strict=False))
        if example.difference.aspect in ("input_grad", "state") and where in inputs:
            name = program.names[id(inputs[where])]
            self._show_tensor(name, name, name)
        elif where in python.parameters or where in python.buffers:
            kind = "buffer" if where in python.buffers else "parameter"
            cpp = f"module->named_{kind}s()[{cpp_scalar(where)}]"
            self._show_tensor(where, f"module.get_{kind}({where!r})", cpp)
        elif is_call:
            for python_text, cpp_text, _ in parts:
                program.show(python_text, python_text, cpp_text)
        elif step and step.method in COMMON:
            self._calls.show_effect(step.method)

    def write(self) -> Program:
        trial, last = self._example.trial, self._example.outcome.step
        if (dtype := trial.default_dtype) != torch.float32:
            self.program.add(
                f"torch.set_default_dtype({dtype})",
                f"torch::set_default_dtype(c10::scalarTypeToTypeMeta({cpp_dtype(dtype)}));",
            )
        if trial.construction:
            self._construct(trial.construction)
        steps = trial.steps[: self._position_of(last) + 1] if last else ()
        # Earlier calls matter only to a module that keeps something from them.
        if not (trial.is_script or self._example.outcome.python.buffers):
            steps = steps[-1:]
        for step in steps:
            if step.cpp_method in self._cpp.methods:
                self._call(step, step is last)
            else:
                self._method(step)
        self._show_difference(last)
        return self.program


def nn_program(example: Example, adapter: Adapter) -> Program:
    return _ProgramWriter(example, adapter).write()
