"""Entries for a user's own functions and objects. The compiler deduces their types."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from parity.build.codegen.operators import operator_named
from parity.build.codegen.template import enclosed, entry
from parity.core.model.case import Entry, Project
from parity.core.model.errors import CaseError

_NAME = re.compile(r"(::)?\w+(::\w+)*")
_SPECIAL_METHODS = {"__call__": "operator()", "__getitem__": "operator[]", "__len__": "size"}
_LOADERS = {
    ".pt": "torch::jit::load",
    ".pt2": "torch::inductor::AOTIModelPackageLoader",
    ".onnx": "parity::OnnxFile",
}
# For an expression that has such a word. Each costs seconds, or is not on every machine.
_HEADERS = {
    "jit::load": "parity/load_torchscript.h",
    "AOTIModelPackageLoader": "parity/load_aoti.h",
    "Ort::": "parity/onnx.h",
    "parity::OnnxFile": "parity/onnx.h",
}


def is_exported_file(cpp: str) -> bool:
    return Path(cpp).suffix.lower() in _LOADERS


def loading(file: Path) -> str:
    """Returns the expression that loads an exported model."""
    path = os.fsencode(file).decode("latin-1")
    quoted = re.sub(r"[^\w ./-]", lambda found: f"\\{ord(found[0]):03o}", path, flags=re.ASCII)
    return f'{_LOADERS[file.suffix.lower()]}("{quoted}")'


def function_entry(title: str, cpp: str, project: Project) -> Entry:
    if operator := operator_named(cpp, project):
        return entry("port_operator.cpp", title, name=operator[0], overload=operator[1])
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
        lines.append(f'if (call.is("{method}")) return PARITY_CALL(object, {name});')
    includes = tuple(header for word, header in _HEADERS.items() if word in cpp)
    return entry("port_object.cpp", title, includes, made=enclosed(cpp), methods=lines)
