"""A script's call is defined once: as a method of a Driver, under the same function in C++.

The method is the Python driver. The C++ driver is generated from the text, and a reproducer copies
both. So each half uses only torch, the standard library and other members of its driver.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from string import Template
from typing import Any, ClassVar, TypeVar, cast

from parity.core.model.case import Entry
from parity.libtorch.codegen.scripts import CppFunction, dispatch, driver_entry

_MethodT = TypeVar("_MethodT", bound=Callable[..., Any])
_PLAIN = "explicit Driver(parity::Call&) {}"


class Driver:
    cpp_fields: ClassVar[Mapping[str, str]] = {}  # the declaration of each
    result: Any = None  # of a call that returns nothing itself

    def show(self, name: str, value: Any) -> None:
        """Adds a field to the result. One named "a.b" goes into the field "a"."""
        fields = self.result = self.result or {}
        outer, _, inner = name.rpartition(".")
        (fields.setdefault(outer, {}) if outer else fields)[inner] = value


def helper(cpp: str, **variants: str) -> Callable[[_MethodT], _MethodT]:
    """Gives a method its C++. A variant takes its place in the APIs that have that tag."""

    def define(method: _MethodT) -> _MethodT:
        vars(method)["cpp"] = {"": cpp, **variants}
        return method

    return define


def script_call(cpp: str, *, then: str = "", **variants: str) -> Callable[[_MethodT], _MethodT]:
    """Defines a helper that a script may call. `then` names the helper that shows its effect."""

    def define(method: _MethodT) -> _MethodT:
        @wraps(method)
        def run(driver: Driver, /, *args: Any, **kwargs: Any) -> Any:
            driver.result = None
            returned = method(driver, *args, **kwargs)
            if then:
                getattr(driver, then)()
            return driver.result if returned is None else returned

        vars(run)["then"] = then
        return helper(cpp, **variants)(cast(_MethodT, run))

    return define


def calls_of(driver: type[Driver]) -> dict[str, Callable[..., Any]]:
    return {name: method for name, method in vars(driver).items() if hasattr(method, "then")}


def called_in(lines: Iterable[str]) -> list[str]:
    """Lists the names that this code calls, in either language, other than through an object."""
    return re.findall(r"(?<![\w.>:])(\w+)\(", "\n".join(lines))


@dataclass(frozen=True)
class Definitions:
    """A driver's definitions, as they read for one API."""

    driver: type[Driver]
    words: Mapping[str, str] = field(default_factory=dict)  # for each `$word` in the C++
    tags: Sequence[str] = ()  # the first that a definition has a variant for decides

    def defines(self, name: str) -> bool:
        return hasattr(getattr(self.driver, name, None), "cpp")

    def then(self, name: str) -> str:
        return str(getattr(self.driver, name).then)

    def cpp(self, name: str) -> CppFunction:
        texts = getattr(self.driver, name).cpp
        text = next(texts[tag] for tag in (*self.tags, "") if tag in texts)
        return CppFunction.parse(Template(text).substitute(self.words))

    @property
    def cpp_fields(self) -> dict[str, str]:
        declared = self.driver.cpp_fields.items()
        return {name: Template(text).substitute(self.words) for name, text in declared}

    def entry(
        self, title: str, calls: Iterable[str], construction: str = _PLAIN, **frame: Any
    ) -> Entry:
        """Writes the C++ driver, which refuses any method but `calls`."""
        functions: dict[str, CppFunction] = {}

        def define(name: str) -> CppFunction:
            """Adds a function after those that it calls, because return types are deduced."""
            if name not in functions:
                function = self.cpp(name)
                for other in filter(self.defines, called_in(function.body)):
                    define(other)
                functions[name] = function
            return functions[name]

        served = []
        for name in calls:
            if then := self.then(name):
                define(then)
            served.append(dispatch(define(name), then))
        texts = [f"{f.returns} {name}{f.definition}" for name, f in functions.items()]
        members = [*self.cpp_fields.values(), *texts, construction]
        return driver_entry(title, members, served, **frame)
