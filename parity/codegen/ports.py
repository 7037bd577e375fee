"""Entries for a user's own functions and objects. The compiler deduces their types."""

import re
from collections.abc import Iterable

from parity.codegen.template import enclosed, entry
from parity.model.case import Entry
from parity.model.errors import CaseError

_NAME = re.compile(r"(::)?\w+(::\w+)*")
_SPECIAL_METHODS = {"__call__": "operator()", "__getitem__": "operator[]", "__len__": "size"}


def function_entry(title: str, cpp: str) -> Entry:
    # A name is called as it is, which keeps its overloads and its default arguments.
    if _NAME.fullmatch(name := cpp.strip().removeprefix("&")):
        return entry("port_function.cpp", title, statements=[], function=name)
    statements = [f"auto parity_target = {enclosed(cpp)};"]
    return entry("port_function.cpp", title, statements=statements, function="parity_target")


def object_entry(title: str, cpp: str, methods: Iterable[str]) -> Entry:
    lines = []
    for method in sorted(set(methods)):
        if not (method.isidentifier() and method.isascii()):
            raise CaseError(f"{method!r} is not the name of a method.")
        name = _SPECIAL_METHODS.get(method, method)
        lines.append(f'if (call.is("{method}")) return PARITY_METHOD(object, {name});')
    return entry("port_object.cpp", title, made=enclosed(cpp), methods=lines)
