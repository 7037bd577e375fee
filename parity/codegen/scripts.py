"""Entries for the APIs that a script of calls drives: optimizers, schedulers and the like."""

from collections.abc import Iterable, Mapping, Sequence

from parity.codegen.adapters import argument, option_statements
from parity.codegen.template import entry
from parity.model.case import Entry
from parity.surface.api import Options, Parameter, Signature


def _fields(owner: str, names: Iterable[str]) -> list[str]:
    return [f'fields.insert("{name}", parity::to_value({owner}.{name}()));' for name in names]


def optimizer_entry(name: str, options: Options, state: Iterable[str]) -> Entry:
    return entry(
        "optimizer.cpp",
        f"torch::optim::{name}",
        name=name,
        construction=option_statements(options)[1:],
        options=_fields("options", options.fields),
        state=_fields("state", state),
    )


def scheduler_entry(name: str, constructor: Signature, enums: Mapping[str, Sequence[str]]) -> Entry:
    def given(parameter: Parameter) -> str:
        if parameter.type not in enums:
            return argument(parameter)
        known = ", ".join(f'{{"{word}", Scheduler::{word}}}' for word in enums[parameter.type])
        return (
            f'parity::choice(call, "{parameter.name}", {{{known}}}, Scheduler::{parameter.default})'
        )

    arguments = ",\n".join(["optimizer", *map(given, constructor.parameters[1:])])
    return entry("scheduler.cpp", f"torch::optim::{name}", name=name, arguments=[arguments])


def driven_entry(label: str, driver: str, cpp_type: str) -> Entry:
    return entry("driven.cpp", label, driver=driver, type=cpp_type)
