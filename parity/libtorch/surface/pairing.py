"""Says a Python call of a torch.nn API in C++'s terms."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from parity.core.model.errors import AbsentInCpp
from parity.libtorch.surface import spelling
from parity.libtorch.surface.api import CppApi, CppParameter, Options, Signature
from parity.libtorch.surface.python_api import PythonApi, forward_signature, signature_of

_NO_DEFAULT = inspect.Parameter.empty


def _same(value: Any, default: Any) -> bool:
    if isinstance(value, torch.Tensor) or default is _NO_DEFAULT:
        return False
    return bool(value == default)


class Binder:
    """Pairs the parameters of one Python signature with those of a C++ call and its options."""

    def __init__(
        self,
        api: PythonApi,
        python: inspect.Signature,
        call: Signature | None,
        options: Options | None,
        by_position: bool = True,
    ) -> None:
        self.python = python
        self.defaults = {
            name: parameter.default
            for name, parameter in python.parameters.items()
            if parameter.default is not _NO_DEFAULT
        }
        parameters = call.values if call else []
        self.cpp_types = {p.name: p.spelled_out or p.type for p in parameters}
        self._required = {parameter.name for parameter in parameters if parameter.default is None}
        if options:
            self.cpp_types |= options.fields
            self._required.update(options.required)
        self._spellings = {
            rule.argument: rule for rule in spelling.SPELLINGS if re.fullmatch(rule.apis, api.name)
        }

        self.cpp_names: dict[str, str] = {}
        for position, name in enumerate(python.parameters):
            rule = self._spellings.get(name)
            cpp_name = rule.cpp_name if rule and rule.cpp_name else name
            if cpp_name in self.cpp_types:
                self.cpp_names[name] = cpp_name
            # `x1` here and `input1` there: one place in both lists, and a name in neither.
            elif (
                by_position
                and position < len(parameters)
                and parameters[position].name not in python.parameters
            ):
                self.cpp_names[name] = parameters[position].name

    def cpp_values(self, given: Mapping[str, Any], first_input: Any) -> dict[str, Any]:
        """Converts only what the call gave, so that each side falls back on its own defaults."""
        values = {}
        for name in self.python.parameters:
            cpp_name, default = self.cpp_names.get(name), self.defaults.get(name, _NO_DEFAULT)
            is_required = cpp_name in self._required
            if name not in given and not (is_required and default is not _NO_DEFAULT):
                continue
            value = given.get(name, default)
            if isinstance(value, complex):
                raise AbsentInCpp(f"{name}: C++ takes no complex number")
            if name in self._spellings and (convert := self._spellings[name].convert):
                value = convert(value, first_input)
            if cpp_name is None:
                if name != spelling.SELECTS_INDICES and not _same(value, default):
                    raise AbsentInCpp(f"{name}: C++ has no such option")
            elif is_required or value is not None or default is not None:
                values[cpp_name] = value
        return values


@dataclass(frozen=True)
class ApiPairing:
    python: PythonApi
    cpp: CppApi
    constructor: Binder | None
    call: Binder

    @classmethod
    def of(cls, python: PythonApi, cpp: CppApi) -> ApiPairing:
        signature, plain = signature_of(python), cpp.methods[""]
        if not python.is_module:
            return cls(python, cpp, None, Binder(python, signature, plain, cpp.options))
        forward = Binder(python, forward_signature(python.target), plain, None)
        return cls(python, cpp, Binder(python, signature, None, cpp.options), forward)

    @property
    def binders(self) -> list[Binder]:
        return [self.constructor, self.call] if self.constructor else [self.call]

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: value for binder in self.binders for name, value in binder.defaults.items()}

    @property
    def _always_has_indices(self) -> bool:
        return self.python.name.endswith("_with_indices")

    def _is_shared(self, binder: Binder, name: str) -> bool:
        has_variant = name == spelling.SELECTS_INDICES and "with_indices" in self.cpp.methods
        return name in binder.cpp_names or has_variant

    @property
    def shared_options(self) -> tuple[str, ...]:
        return tuple(
            name
            for binder in self.binders
            for name in binder.defaults
            if self._is_shared(binder, name)
        )

    @property
    def missing_options(self) -> tuple[str, ...]:
        ignored = set(spelling.NOT_OPTIONS)
        if self._always_has_indices:
            ignored.add(spelling.SELECTS_INDICES)
        return tuple(
            name
            for binder in self.binders
            for name in binder.python.parameters
            if not self._is_shared(binder, name) and name not in ignored
        )

    @property
    def switches(self) -> dict[str, str]:
        """Gives C++'s name for each option of a module that can be set after its construction."""
        shared = self.constructor.cpp_names if self.constructor else {}
        own = self.cpp.options.switches if self.cpp.options else []
        return {name: cpp_name for name, cpp_name in shared.items() if cpp_name in own}

    def binder_of(self, method: str) -> Binder | None:
        """Pairs a method other than `forward`, if both sides have it."""
        if method == "from_pretrained" and self.cpp.pretrained:
            cpp = Signature(method, (CppParameter("embeddings", "Tensor"),))
            options = self.cpp.pretrained
        elif method in self.python.methods and method in self.cpp.methods:
            cpp, options = self.cpp.methods[method], None
        else:
            return None
        parameters = inspect.signature(getattr(self.python.target, method)).parameters.values()
        python = inspect.Signature([p for p in parameters if p.name != "self"])
        return Binder(self.python, python, cpp, options)

    def method(self, given: Mapping[str, Any]) -> str:
        if "packed" in self.cpp.methods and isinstance(given.get("input"), PackedSequence):
            return "packed"
        if not given.get(spelling.SELECTS_INDICES) or self._always_has_indices:
            return ""
        if "with_indices" not in self.cpp.methods:
            raise AbsentInCpp(f"{spelling.SELECTS_INDICES}: C++ has no such option")
        return "with_indices"
