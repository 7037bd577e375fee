"""Option values and arguments as idiomatic C++, for the types that the headers declare."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from parity.core.model.case import Nested
from parity.libtorch.apis.nn.adapter import Adapter, enumerator, unwrap
from parity.libtorch.repro.program import Program, braces, cpp_scalar
from parity.libtorch.surface.api import Options, Signature


def _nested(program: Program, nested: Nested, cpp_type: str) -> str:
    api, _ = unwrap(nested.python)
    assert api
    cpp, values = Adapter(api).pairing.cpp, nested.options.cpp_values
    options = cpp_options(program, cpp.options, values)
    made = f"{cpp.label}({options})"
    if "function<" not in cpp_type:
        return f"torch::nn::AnyModule({made})" if "AnyModule" in cpp_type else made
    names = ["a", "b"][: cpp_type.partition("function<")[2].count("Tensor") - 1]
    target = made if nested.is_module else cpp.label
    arguments = ", ".join([*names, options] if values and not nested.is_module else names)
    parameters = ", ".join(f"const torch::Tensor& {name}" for name in names)
    return f"[]({parameters}) {{ return {target}({arguments}); }}"


def cpp_value(program: Program, name: str, value: Any, cpp_type: str) -> str:
    if isinstance(value, Nested):
        return _nested(program, value, cpp_type)
    if isinstance(value, torch.Tensor):
        return program.declare(name, value)
    if word := enumerator(value, cpp_type):
        return word
    if value is None:
        return "{}" if "optional" not in cpp_type else "std::nullopt"
    if not isinstance(value, tuple | list):
        return cpp_scalar(value)
    item_type = "optional" if "Optional" in cpp_type else ""
    items = ", ".join(cpp_value(program, name, item, item_type) for item in value)
    if isinstance(value, PackedSequence):
        return f"torch::nn::utils::rnn::PackedSequence({items})"
    if "tuple" in cpp_type:
        return f"std::make_tuple({items})"
    if "Tensor" in cpp_type:
        return f"std::vector<torch::Tensor>{{{items}}}"
    if array := re.search(r"ExpandingArray\w*<[^<>]*>", cpp_type):
        if len(value) == 1:
            return items
        is_wrapped = "variant" in cpp_type or "optional" in cpp_type
        return f"torch::{array[0]}({{{items}}})" if is_wrapped else f"{{{items}}}"
    element = next((kind for kind in ("double", "float") if kind in cpp_type), "int64_t")
    return f"std::vector<{element}>{braces(value)}"


def cpp_options(program: Program, options: Options | None, values: Mapping[str, Any]) -> str:
    if options is None:
        return ""
    given = {
        n: cpp_value(program, n, values[n], kind)
        for n, kind in options.fields.items()
        if n in values
    }
    setters = "".join(
        f".{name}({text})" for name, text in given.items() if name not in options.required
    )
    return f"{options.type}({', '.join(given[name] for name in options.required)}){setters}"


def cpp_arguments(
    program: Program, signature: Signature, options: Options | None, values: Mapping[str, Any]
) -> str:
    """Writes the arguments of a C++ call, up to the last one that the Python call gave."""
    texts, last = [], 0
    for place, parameter in enumerate(signature.parameters, start=1):
        if parameter.is_options:
            is_given = bool(options and options.fields.keys() & values.keys())
            texts.append(cpp_options(program, options, values))
        elif is_given := parameter.name in values:
            kind = parameter.spelled_out or parameter.type
            texts.append(cpp_value(program, parameter.name, values[parameter.name], kind))
        else:
            texts.append(str(parameter.default))
        if is_given:
            last = place
    return ", ".join(texts[:last])
