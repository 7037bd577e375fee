"""One API of the C++ frontend, as its headers declare it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass


def api_label(name: str, is_module: bool, namespace: str = "") -> str:
    """Spells an API as the tracker does. A `namespace` lies within torch::nn."""
    if namespace:
        return f"torch::nn::{namespace}::{name}"
    return f"torch::nn::{name}" if is_module else f"F::{name}"


@dataclass(frozen=True)
class CppParameter:
    name: str
    type: str
    default: str | None = None
    spelled_out: str = ""  # the type, if it has aliases

    @property
    def is_options(self) -> bool:
        return self.type.endswith("Options")


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[CppParameter, ...]
    is_void: bool = False

    @property
    def values(self) -> list[CppParameter]:
        return [parameter for parameter in self.parameters if not parameter.is_options]


@dataclass(frozen=True)
class Options:
    type: str
    required: tuple[str, ...]  # the constructor's arguments
    fields: Mapping[str, str]  # each option's type, with aliases spelled out

    @property
    def switches(self) -> list[str]:
        """Lists the flags, rates and modes, which a user may well change in a built module."""
        pattern = r"(std::optional<)?(bool|double)>?|std::variant<( ?[\w:]*k[A-Z]\w*,?)+ ?>"
        return [name for name, kind in self.fields.items() if re.fullmatch(pattern, kind)]


@dataclass(frozen=True)
class CppApi:
    name: str
    is_module: bool
    options: Options | None
    # "" is the plain call, "with_indices" and "packed" are its variants, and the rest are methods.
    methods: Mapping[str, Signature]
    namespace: str = ""
    pretrained: Options | None = None  # of `from_pretrained`

    @property
    def label(self) -> str:
        return api_label(self.name, self.is_module, self.namespace)
