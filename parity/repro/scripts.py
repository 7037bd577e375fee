"""The programs for optimizers, schedulers, samplers and containers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from parity.apis.optim.optimizers import Optimizer, groups_of
from parity.apis.optim.schedulers import Scheduler
from parity.model.calls import Call
from parity.model.case import Step
from parity.repro.cpp_values import cpp_options, cpp_value
from parity.repro.example import Example
from parity.repro.program import Program, braces, cpp_scalar
from parity.values.tensors import tensors_in


def _script(example: Example) -> tuple[Program, Step, tuple[Step, ...]]:
    assert example.trial.construction
    return (
        Program(example.trial),
        example.trial.construction,
        example.trial.steps_to(example.outcome.step),
    )


def _cpp_group(program: Program, api: Optimizer, group: Mapping[str, Any]) -> str:
    tensors = cpp_value(program, "p", group["params"], "Tensor")
    if "options" not in group:
        return f"torch::optim::OptimizerParamGroup({tensors})"
    options = f"std::make_unique<{api.options.type}>({cpp_options(program, api.options, group['options'])})"
    return f"torch::optim::OptimizerParamGroup({tensors}, {options})"


def _steps(
    program: Program, parameters: list[str], values: Mapping[str, Any], shows_loss: bool = False
) -> None:
    used = [(n, name) for n, name in enumerate(parameters) if n != values["unused"]]
    loss = " + ".join(
        f"(({name} - 0.5).abs().square() + 1).sqrt().sum() * {n + 1}" for n, name in used
    )
    names = [name for _, name in used] if values["sparse"] or values["views"] else []
    form = "to_sparse(1)" if values["sparse"] else "view_as({})"
    python = [f"loss = {loss or 'torch.zeros((), requires_grad=True)'}", "loss.backward()"]
    python += [f"{name}.grad = {name}.grad.{form.format(name)}" for name in names]
    cpp = [f"auto loss = {loss or 'torch::zeros({}, torch::requires_grad())'};", "loss.backward();"]
    cpp += [f"{name}.mutable_grad() = {name}.grad().{form.format(name)};" for name in names]
    if shows_loss:
        python.append("show('loss', loss.double())")
        cpp.append('show("loss", loss.to(torch::kFloat64));')
    step = "optimizer{1}step(evaluate)" if values["closure"] else "evaluate(){}optimizer{}step({})"
    program.add(
        "\n    ".join(["def evaluate():", "optimizer.zero_grad()", *python, "return loss"])
        + f"\nfor _ in range({values['count']}):\n    "
        + step.format("\n    ", ".", ""),
        f"for (int step = 0; step < {values['count']}; ++step) {{\n  const auto evaluate = [&] {{\n    "
        + "\n    ".join(["optimizer->zero_grad();", *cpp, "return loss;"])
        + "\n  };\n  "
        + step.format(";\n  ", "->", "")
        + ";",
    )
    for name in parameters:
        program.show(name, name, name, indent="  ")
    program.add("", "}")


def _unnoticed_step(program: Program, parameters: list[str]) -> None:
    versions = " + ".join(f"{name}._version" for name in parameters)
    in_cpp = versions.replace("_version", "_version()")
    program.add(f"before = {versions}", f"const auto before = {in_cpp};")
    plain = {"count": 1, "closure": True, "unused": -1, "sparse": False, "views": False}
    _steps(program, parameters, plain)
    program.show("noticed", f"{versions} > before", f"{in_cpp} > before")


def _checkpoint(program: Program, api: Optimizer, parameters: list[str], step: Step) -> None:
    saved = "latest" if step.method == "reload" else "saved"
    if step.method != "load":
        program.add(
            f"{saved} = copy.deepcopy(optimizer.state_dict())",
            f'torch::save(*optimizer, "{saved}.pt");',
        )
    dtype = step.cpp_values.get("dtype")
    for name in parameters if dtype else ():
        program.add(
            f"{name}.data = {name}.data.to({dtype})",
            f"{name}.set_data({name}.data().to({cpp_scalar(dtype)}));",
        )
    if step.method != "save":
        program.add(
            f"optimizer.load_state_dict({saved})", f'torch::load(*optimizer, "{saved}.pt");'
        )
    if dtype:
        field = next(
            name for name, kind in api.state.items() if re.fullmatch(r"[\w:]*Tensor", kind)
        )
        program.add(
            f"for state in optimizer.state.values():\n    show({field!r}, state[{field!r}])",
            f'for (auto& [_, state] : optimizer->state())\n  show("{field}", '
            f"static_cast<{api.label}ParamState&>(*state).{field}());",
        )


def optimizer_program(example: Example, api: Optimizer) -> Program:
    (program, built, steps), name = _script(example), api.label.rpartition("::")[2]
    parameters: dict[str, None] = {}

    def declare(groups: Any) -> None:
        for tensor in tensors_in(groups):
            parameters[program.declare(f"p{len(parameters)}", tensor, ".requires_grad_()")] = None

    declare(groups_of(built.named_arguments()["params"]))
    options = cpp_options(program, api.options, built.cpp_values)
    groups = ", ".join(_cpp_group(program, api, group) for group in built.cpp_values["params"])
    program.add(
        f"optimizer = torch.optim.{name}({program.writer.arguments(Call(built.args, built.kwargs))})",
        f"auto optimizer = std::make_unique<{api.label}>(std::vector{{{groups}}}, {options});",
    )
    for step in steps:
        values = step.cpp_values
        if step.method == "step":
            _steps(program, list(parameters), values, "func_evals" in example.difference.where)
        elif step.method == "add_param_group":
            declare(group := step.named_arguments()["group"])
            program.add(
                f"optimizer.add_param_group({program.writer.value(group)})",
                f"optimizer->add_param_group({_cpp_group(program, api, values['group'])});",
            )
        elif step.method == "set_lr":
            program.add(*_set_lr(values["lr"], "->"))
        elif step.method == "zero_grad":
            program.add(
                f"optimizer.zero_grad({values['set_to_none']})",
                f"optimizer->zero_grad({cpp_scalar(values['set_to_none'])});",
            )
        elif step.method == "unnoticed_step":
            _unnoticed_step(program, list(parameters))
        elif step.method != "options":
            _checkpoint(program, api, list(parameters), step)
    if (
        option := re.fullmatch(r"\[(\d+)\]\['(\w+)'\]", example.difference.where)
        if steps and steps[-1].method == "options"
        else None
    ):
        group, field = option.groups()
        cpp = f"static_cast<{api.options.type}&>(optimizer->param_groups()[{group}].options()).{field}()"
        is_optional = "optional" in api.options.fields[field]
        program.show(
            field,
            f"optimizer.param_groups[{group}][{field!r}]" + " or 0" * is_optional,
            cpp + ".value_or(0)" * is_optional,
        )
    return program


def _set_lr(rate: float, arrow: str) -> tuple[str, str]:
    return (
        f"optimizer.param_groups[-1]['lr'] = {rate}",
        f"optimizer{arrow}param_groups().back().options().set_lr({rate});",
    )


def scheduler_program(example: Example, api: Scheduler) -> Program:
    program, built, steps = _script(example)
    given = {name: value for name, value in built.named_arguments().items() if name != "lrs"}

    def add_group(rate: float) -> None:
        program.add(
            f"optimizer.add_param_group({{'params': [torch.zeros(1)], 'lr': {rate}}})",
            f"optimizer.add_param_group({{{{torch::zeros(1)}}}});\n{_set_lr(rate, '.')[1]}",
        )

    first, *others = built.cpp_values["lrs"] or [1.0]
    program.add(
        f"optimizer = torch.optim.SGD([torch.zeros(1)], lr={first})",
        f"torch::optim::SGD optimizer({{torch::zeros(1)}}, {first});",
    )
    for rate in others:
        add_group(rate)
    arguments = []
    for parameter in api.constructor.parameters[1:]:
        value = built.cpp_values.get(parameter.name)
        text = (
            str(parameter.default)
            if value is None
            else cpp_value(program, "", value, parameter.type)
        )
        text = f"Scheduler::{text.strip(chr(34))}" if parameter.type.endswith("Mode") else text
        arguments.append(f"/*{parameter.name}=*/{text}")
    program.add(
        f"scheduler = torch.optim.lr_scheduler.{api.kind.__name__}(optimizer, {program.writer.arguments(Call((), given))})",
        f"using Scheduler = {api.label};\nScheduler scheduler(optimizer, {', '.join(arguments)});",
    )
    metric = "metric" * ("patience" in api.defaults)
    for step in steps:
        if step.method == "add_param_group":
            add_group(step.cpp_values["lr"])
        elif step.method == "set_lr":
            program.add(*_set_lr(step.cpp_values["lr"], "."))
        else:
            metrics = list(map(float, step.cpp_values["metrics"]))
            program.add(
                f"for metric in {program.writer.value(metrics)}:\n    optimizer.step()\n    scheduler.step({metric})\n"
                "    for group in optimizer.param_groups:\n        show('lr', group['lr'])",
                f"for ([[maybe_unused]] double metric : std::vector<double>{braces(metrics)}) {{\n  optimizer.step();\n  scheduler.step({metric});\n"
                '  for (auto& group : optimizer.param_groups()) show("lr", group.options().get_lr());\n}',
            )
    return program


def sampler_program(example: Example, label: str) -> Program:
    program, built, steps = _script(example)
    values, name = (
        {**built.cpp_values, **(steps[-1].cpp_values if steps else {})},
        label.rpartition("::")[2],
    )
    size = next(
        (s.cpp_values["size"] for s in reversed(steps) if s.method == "resize"), values["size"]
    )
    epochs = [values["epoch"]] if "epoch" in values else list(range(values.get("epochs", 1)))
    python, cpp = f"{name.replace('Stream', 'Sequential')}(range({size}))", str(size)
    if is_distributed := name.startswith("Distributed"):
        replicas, drops = values["num_replicas"], values["drop_last"]
        python = f"DistributedSampler(range({size}), {replicas}, rank, shuffle={'Random' in name}, drop_last={drops})"
        cpp += f", {replicas}, rank, /*allow_duplicates=*/{cpp_scalar(not drops)}"
    take = (
        "indices.push_back(indices.size())"
        if name == "StreamSampler"
        else "indices.push_back((*batch)[n])"
    )
    program.seed(example.trial.seed)
    program.add(
        f"indices = []\nfor epoch in range({epochs[0]}, {epochs[-1] + 1}):\n    for rank in {values['ranks']}:\n"
        f"        sampler = torch.utils.data.{python}\n"
        + "        sampler.set_epoch(epoch)\n"
        * is_distributed
        + f"        for batch in torch.utils.data.BatchSampler(sampler, {values.get('batch_size', 1)}, False):\n"
        "            indices += batch",
        f"std::vector<int64_t> indices;\nfor (int epoch = {epochs[0]}; epoch <= {epochs[-1]}; ++epoch) {{\n"
        f"  for ([[maybe_unused]] size_t rank : {braces(values['ranks'])}) {{\n    {label} sampler({cpp});\n"
        + "    sampler.set_epoch(epoch);\n"
        * is_distributed
        + f"    sampler.reset();\n    while (auto batch = sampler.next({values.get('batch_size', 1)})) {{\n"
        f"      for (size_t n = 0; n < batch->size(); ++n) {take};\n    }}\n  }}\n}}",
    )
    if len(epochs) == 1:
        program.show("indices", "indices", "torch::tensor(indices)")
    elif "repeated" in example.difference.where:
        most = "torch.tensor(indices).bincount().max()"
        program.show("most_times_seen", most, most.replace(".", "::", 1))
    else:
        program.show(
            "reached", "sorted(set(indices))", "std::get<0>(torch::_unique(torch::tensor(indices)))"
        )
    return program
