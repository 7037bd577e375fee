"""Entries for dicts in PyTorch's format, which bring their own C++ expressions."""

import re
from collections.abc import Iterable, Mapping, Sequence

from parity.build.codegen.template import enclosed, entry
from parity.core.model.case import Entry


def _declare(variables: Mapping[str, str], expression: str) -> list[str]:
    used = set(re.findall(r"\w+", expression))
    return [
        f'auto {name} = call.tensor("{name}");'
        if cpp_type == "Tensor"
        else f'auto {name} = call.get<{cpp_type}>("{name}");'
        for name, cpp_type in variables.items()
        if name in used
    ]


def function_entry(title: str, variables: Mapping[str, str], call: str) -> Entry:
    statements = _declare(variables, call)
    return entry("function.cpp", title, statements=statements, result=enclosed(call))


def module_entry(
    title: str, variables: Mapping[str, str], module: str, options: str, inputs: Sequence[str]
) -> Entry:
    forward = f"module.forward({', '.join(inputs)})"
    return entry(
        "module.cpp",
        title,
        construction=_declare(variables, options),
        constructed=f"torch::nn::{module}({enclosed(options)}).ptr()",
        impl=f"torch::nn::{module}::ContainedType",
        statements=_declare(variables, forward),
        result=forward,
    )


def reserved(names: Iterable[str]) -> list[str]:
    """Picks the names that cannot be variables of an entry."""
    taken = {"call", "module", "parity", "torch", "F"}
    return [name for name in names if name in taken or not re.fullmatch(r"[A-Za-z_]\w*", name)]
