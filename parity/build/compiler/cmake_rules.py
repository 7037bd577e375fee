"""Reads the rules that CMake has generated for ninja or make, and the headers of each object."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from parity.build.compiler.dependencies import names_in_rule
from parity.build.compiler.directives import text_at
from parity.core.system.processes import Processes

# The inputs of each product. All paths are absolute.
Rules = dict[str, set[str]]

COMPILED = (".o", ".gch", ".pch")
_NINJA_STATEMENT = re.compile(r"^build ((?:\$.|[^:$\n])+): (\S+)(.*)", re.MULTILINE)
_MAKE_RULE = re.compile(r"^([^\s#].*?): (.*)", re.MULTILINE)
_OBJECTS_PER_CALL = 500


def _absolute(folder: Path, names: Iterable[str]) -> set[str]:
    return {name if name.startswith("/") else f"{folder}/{name}" for name in names}


def _names_in_ninja(text: str) -> list[str]:
    words = re.findall(r"(?:\$.|[^\s$])+", text.replace("${cmake_ninja_workdir}", ""))
    return [re.sub(r"\$(.)", r"\1", word) for word in words if word != "|"]


def _ninja_texts(folder: Path, name: str) -> Iterator[str]:
    text = text_at(str(folder / name))
    yield text
    for included in re.findall(r"^include (.*)", text, re.MULTILINE):
        yield from _ninja_texts(folder, "".join(_names_in_ninja(included)))


def _headers_in_ninja_log(folder: Path, program: str, objects: list[str]) -> Rules:
    headers: Rules = {}
    names = [path.removeprefix(f"{folder}/") for path in objects]
    processes = Processes()
    try:
        for start in range(0, len(names), _OBJECTS_PER_CALL):
            command = [program, "-t", "deps", *names[start : start + _OBJECTS_PER_CALL]]
            output = processes.run(command, cwd=folder)[1]
            for name, listed in re.findall(r"^(\S.*): #deps.*\n((?:    .*\n)*)", output, re.M):
                lines = (line.removeprefix("    ") for line in listed.splitlines())
                headers[str(folder / name)] = _absolute(folder, lines)
    finally:
        processes.stop()
    return headers


def ninja_rules(folder: Path, program: str, goal: str) -> Rules:
    """Returns the rules that building the file `goal` may run."""
    statements: dict[str, tuple[str, str]] = {}
    for text in _ninja_texts(folder, "build.ninja"):
        for products, kind, inputs in _NINJA_STATEMENT.findall(text):
            statements |= dict.fromkeys(
                _absolute(folder, _names_in_ninja(products)), (kind, inputs)
            )
    rules: Rules = {}
    pending = [goal]
    while pending:
        if (product := pending.pop()) in statements:
            kind, listed = statements.pop(product)
            inputs, _, built_before = listed.partition(" || ")
            pending += _absolute(folder, _names_in_ninja(f"{inputs} {built_before}"))
            if kind != "phony":  # which makes nothing, though a file may have its name
                rules[product] = _absolute(folder, _names_in_ninja(inputs))
    objects = [product for product in rules if product.endswith(COMPILED)]
    for product, headers in _headers_in_ninja_log(folder, program, objects).items():
        rules[product] |= headers
    return rules


def _rules_in_makefile(folder: Path, file: str) -> Iterator[tuple[str, set[str]]]:
    for products, inputs in _MAKE_RULE.findall(text_at(file).replace("\\\n", " ")):
        for product in _absolute(folder, names_in_rule(products)):
            yield product, _absolute(folder, names_in_rule(inputs))


def make_rules(folder: Path, target_folders: Iterable[Path]) -> Rules:
    """Returns the rules of the targets whose makefiles are in `target_folders`."""
    rules: Rules = defaultdict(set)
    for target in target_folders:
        # CMake 3.19 lists the headers in depend.make, and later ones keep the compiler's depfile.
        for name in ("build.make", "depend.make"):
            for product, inputs in _rules_in_makefile(folder, str(target / name)):
                rules[product] |= inputs
    for product in filter(lambda product: product.endswith(COMPILED), rules):
        for _, headers in _rules_in_makefile(folder, f"{product}.d"):
            rules[product] |= headers
    return rules
