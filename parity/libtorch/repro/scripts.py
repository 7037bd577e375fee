"""The programs for optimizers, schedulers, samplers and containers: how each object is made."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import torch

from parity.core.model.calls import Call
from parity.core.model.case import Step
from parity.core.values.tensors import tensors_in
from parity.libtorch.apis.data.samplers import Sampler
from parity.libtorch.apis.nn.containers import Container
from parity.libtorch.apis.optim.optimizer_calls import groups_of
from parity.libtorch.apis.optim.optimizers import Optimizer
from parity.libtorch.apis.optim.schedulers import Scheduler
from parity.libtorch.apis.scripted import Scripted
from parity.libtorch.apis.use import Use
from parity.libtorch.repro.cpp_values import cpp_options, cpp_value
from parity.libtorch.repro.example import Example
from parity.libtorch.repro.program import Program, cpp_scalar
from parity.libtorch.repro.script_calls import CallWriter, Texts


def _cpp_group(program: Program, api: Optimizer, group: Mapping[str, Any]) -> str:
    tensors = cpp_value(program, "p", group["params"], "Tensor")
    if "options" not in group:
        return f"torch::optim::OptimizerParamGroup({tensors})"
    options = f"std::make_unique<{api.options.type}>({cpp_options(program, api.options, group['options'])})"
    return f"torch::optim::OptimizerParamGroup({tensors}, {options})"


def _declare_parameters(program: Program, groups: Any) -> list[str]:
    names = (
        program.declare(f"p{len(program.names)}", tensor, ".requires_grad_()")
        for tensor in tensors_in(groups)
    )
    return list(dict.fromkeys(names))


def _observers(api: Optimizer, example: Example) -> dict[str, Texts]:
    """Writes the functions that print what differs, in place of all that the driver observes."""
    field = "".join(re.findall(r"\['(\w+)'\]$", example.difference.where))
    tensors = [name for name, kind in api.state.items() if re.fullmatch(r"[\w:]*Tensor", kind)]

    def state(name: str) -> Texts:
        return (
            f"for p in parameters:\n        if {name!r} in optimizer.state.get(p, ()):\n            show({name!r}, optimizer.state[p][{name!r}])",
            "for (const auto& p : parameters) {\n    const auto found = optimizer->state().find(p.unsafeGetTensorImpl());\n"
            f'    if (found != optimizer->state().end()) show("{name}", static_cast<{api.label}ParamState&>(*found->second).{name}());\n  }}',
        )

    step = [("show('parameters', parameters)", 'show("parameters", parameters);')]
    if field in tensors or field == "func_evals":
        step.append(state(field))
    if example.outcome.lost:  # reading the state may be what crashes
        step.append(state(tensors[0]))
    option = field if field in api.options.fields else "lr"
    python = f"group[{option!r}]"
    cpp = f"static_cast<const {api.options.type}&>(group.options()).{option}()"
    if "optional" in api.options.fields[option]:
        python, cpp = f"{python} or 0", f"{cpp}.value_or(0)"
    bodies = {
        ("observe_step", "loss"): step,
        ("observe_dtype", "dtype"): [state(tensors[0])],
        ("observe_options", "group"): [
            (f"show({option!r}, {python})", f'show("{option}", {cpp});')
        ],
    }
    functions = {}
    for (name, parameter), body in bodies.items():
        in_python, in_cpp = zip(*body, strict=True)
        functions[name] = (
            "\n    ".join([f"def {name}({parameter}):", *in_python]),
            "\n  ".join([f"const auto {name} = [&](const auto& {parameter}) {{", *in_cpp]) + "\n};",
        )
    return functions


def _optimizer(program: Program, api: Optimizer, built: Step, example: Example) -> CallWriter:
    params = built.named_arguments()["params"]
    names = ", ".join(_declare_parameters(program, groups_of(params)))
    program.add(f"parameters = [{names}]", f"std::vector<torch::Tensor> parameters{{{names}}};")
    options = cpp_options(program, api.options, built.cpp_values)
    groups = ", ".join(_cpp_group(program, api, group) for group in built.cpp_values["params"])
    given = Call(built.args[1:], {k: v for k, v in built.kwargs.items() if k != "params"})
    rest = program.printer.arguments(given)
    arguments = f"groups, {rest}" if rest else "groups"
    made = f"torch.optim.{api.label.rpartition('::')[2]}({arguments})"
    program.add(
        "optimizer = " + made.replace("groups", program.printer.value(params), 1),
        f"auto optimizer = std::make_unique<{api.label}>(std::vector{{{groups}}}, {options});",
    )
    own = _observers(api, example) | {"make": (f"def make(groups):\n    return {made}", "")}
    return CallWriter(program, api.definitions, example.difference.where, own=own)


def _scheduler(program: Program, api: Scheduler, built: Step, where: str) -> CallWriter:
    calls = CallWriter(program, api.definitions, where, ("optimizer", "scheduler"))
    first, *others = built.cpp_values["lrs"] or [1.0]
    program.add(
        f"optimizer = torch.optim.SGD([torch.zeros(1)], lr={first})",
        f"torch::optim::SGD optimizer({{torch::zeros(1)}}, {first});",
    )
    for rate in others:
        calls.write("add_param_group", {"lr": rate})
    arguments = []
    for parameter in api.constructor.parameters[1:]:
        value = built.cpp_values.get(parameter.name)
        text = str(parameter.default)
        if value is not None:
            text = cpp_value(program, "", value, parameter.type)
        if parameter.type.endswith("Mode"):
            text = "Scheduler::" + text.strip('"')
        arguments.append(f"/*{parameter.name}=*/{text}")
    given = {name: value for name, value in built.named_arguments().items() if name != "lrs"}
    program.add(
        f"scheduler = torch.optim.lr_scheduler.{api.kind.__name__}(optimizer, {program.printer.arguments(Call((), given))})",
        f"using Scheduler = {api.label};\nauto scheduler = std::make_unique<Scheduler>(optimizer, {', '.join(arguments)});",
    )
    program.add("optimizer.step()", "optimizer.step();")  # or Python warns of the order
    return calls


def _sampler(program: Program, api: Sampler, built: Step, where: str) -> CallWriter:
    values = built.cpp_values
    program.seed(program.trial.seed)
    program.add("makers = []", api.definitions.cpp_fields["samplers"])
    if api.is_distributed:
        replicas, drops = values["num_replicas"], values["drop_last"]
        for rank in values["ranks"]:
            options = {"num_replicas": replicas, "rank": rank, "drop_last": drops}
            maker = Call((), options | api.kind.keywords)
            program.add(
                f"makers.append({program.printer.partial('data.DistributedSampler', maker)})",
                f"samplers.emplace_back({values['size']}, /*num_replicas=*/{replicas}, /*rank=*/{rank}, /*allow_duplicates=*/{cpp_scalar(not drops)});",
            )
    else:
        program.add(
            f"makers.append(data.{api.kind.__name__})", f"samplers.emplace_back({values['size']});"
        )
    calls = CallWriter(program, api.definitions, where, ("samplers",))
    calls.write("resize", {"size": values["size"]})
    return calls


def _container(program: Program, api: Container, where: str) -> CallWriter:
    program.add(
        f"container, layers = nn.{api.label.rpartition('::')[2]}(), {{}}",
        api.definitions.cpp_fields["container"],
    )
    return CallWriter(program, api.definitions, where, ("container",))


def script_program(example: Example, api: Scripted) -> Program:
    program, built = Program(example.trial), example.trial.construction
    steps, where = example.trial.steps_to(example.outcome.step), example.difference.where
    assert built
    if example.outcome.lost and not steps:  # Python refuses to make it, and C++ crashes in a call
        steps = example.trial.steps[:1]
    match api:
        case Optimizer():
            calls = _optimizer(program, api, built, example)
        case Scheduler():
            calls = _scheduler(program, api, built, where)
        case Sampler():
            calls = _sampler(program, api, built, where)
        case Use():
            program.seed(program.trial.seed_of_step(0))
            calls = CallWriter(program, api.definitions, where)
        case _:
            assert isinstance(api, Container)
            calls = _container(program, api, where)
    for step in steps:
        tensors = ((name, v) for name, v in step.cpp_values.items() if torch.is_tensor(v))
        spelled = {name: program.constant(name, tensor) for name, tensor in tensors}
        if isinstance(api, Optimizer) and step.method == "add_param_group":
            _declare_parameters(program, group := step.named_arguments()["group"])
            cpp = _cpp_group(program, api, step.cpp_values["group"])
            spelled["group"] = program.printer.value(group), cpp
        calls.write(step.method, step.cpp_values, **spelled)
    if steps:
        calls.show_effect(steps[-1].method)
    return program
