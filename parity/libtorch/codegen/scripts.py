"""Entries for the APIs that a script of calls drives: optimizers, schedulers and the like."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from textwrap import dedent, indent

from parity.build.codegen.template import entry, fill
from parity.core.model.case import Entry
from parity.libtorch.codegen.adapters import argument, option_statements
from parity.libtorch.surface.api import CppParameter, Options, Signature

_FUNCTION = re.compile(r"(\S+) (\w+)\((.*?)\) \{(.*)\}", re.DOTALL)
# An optimizer's group holds options of its own, which only that optimizer's driver can read.
_READERS = {"const torch::optim::OptimizerParamGroup&": 'group_from(call, call.value("{name}"))'}
_KEPT = (
    "if (call.constructing()) return parity::keep(call, new Driver(call));",
    "return parity::drive(call);",
)


@dataclass(frozen=True)
class CppFunction:
    returns: str
    name: str
    parameters: Mapping[str, str]  # the type of each
    body: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> CppFunction:
        """Parses a definition, in whose signature no type may hold a comma."""
        found = _FUNCTION.fullmatch(dedent(text).strip())
        assert found, text
        returns, name, listed, body = found.groups()
        parts = (part.strip().rpartition(" ") for part in listed.split(",") if part)
        lines = tuple(line.rstrip() for line in dedent(body).splitlines() if line.strip())
        return cls(returns, name, {key: kind for kind, _, key in parts}, lines)

    @property
    def definition(self) -> str:
        """Writes all that follows the function's name."""
        parameters = ", ".join(f"{kind} {name}" for name, kind in self.parameters.items())
        return "\n".join([f"({parameters}) {{", indent("\n".join(self.body), "  "), "}"])


def dispatch(function: CppFunction, then: str = "") -> str:
    """Writes the statement that serves one call."""
    arguments = (
        _READERS.get(kind, 'call.get<{kind}>("{name}")').format(kind=kind, name=name)
        for name, kind in function.parameters.items()
    )
    called = f"{function.name}({', '.join(arguments)})"
    if function.returns == "void":
        answer = f"{called}, {then}(), result" if then else f"{called}, result"
    else:
        answer = f"parity::to_value({called})"
    return f'if (call.is("{function.name}")) return {answer};'


def driver_entry(
    title: str,
    members: Sequence[str],
    calls: Sequence[str],
    base: str = "Driver",
    ending: Sequence[str] = _KEPT,
) -> Entry:
    return entry("driver.cpp", title, base=base, members=members, calls=calls, ending=ending)


def _fields(owner: str, names: Iterable[str]) -> list[str]:
    return [f'fields.insert("{name}", parity::to_value({owner}.{name}()));' for name in names]


def optimizer_members(label: str, options: Options, state: Iterable[str]) -> str:
    return fill(
        "optimizer.cpp",
        type=label,
        construction=option_statements(options)[1:],
        options=_fields("options", options.fields),
        state=_fields("state", state),
    ).rstrip()


def scheduler_members(
    label: str, constructor: Signature, enums: Mapping[str, Sequence[str]]
) -> str:
    def given(parameter: CppParameter) -> str:
        if parameter.type not in enums:
            return argument(parameter)
        known = ", ".join(f'{{"{word}", Scheduler::{word}}}' for word in enums[parameter.type])
        return (
            f'parity::choice(call, "{parameter.name}", {{{known}}}, Scheduler::{parameter.default})'
        )

    arguments = ",\n".join(["optimizer", *map(given, constructor.parameters[1:])])
    return fill("scheduler.cpp", type=label, arguments=[arguments]).rstrip()
