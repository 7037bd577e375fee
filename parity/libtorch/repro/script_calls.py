"""Copies a script's calls from their definitions into a program, as plain functions."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Mapping
from dataclasses import replace
from textwrap import dedent
from typing import Any

from parity.libtorch.apis.driver import Definitions, called_in
from parity.libtorch.codegen.scripts import CppFunction
from parity.libtorch.repro.program import Program, braces, cpp_scalar

Texts = tuple[str, str]  # Python's, and C++'s


class _Unbound(ast.NodeTransformer):
    """Turns a driver's members into globals, and puts in the arguments that it is given."""

    def __init__(self, arguments: Mapping[str, str]) -> None:
        self._arguments = arguments
        self.assigned: list[str] = []

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not (isinstance(node.value, ast.Name) and node.value.id == "self"):
            return self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            self.assigned.append(node.attr)
        return ast.Name(node.attr, node.ctx)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(self._arguments.get(node.id, node.id), node.ctx)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        assert node.value
        return self.generic_visit(ast.Assign([node.target], node.value, lineno=node.lineno))


def _only_field(statements: list[str], field: str) -> list[str]:
    """Drops the statements that show other fields, if there is one that shows this field."""
    matches = [re.match(r"(?:if \S+\s+)?show\(['\"](\w+)", text) for text in statements]
    shown = [match and match[1] for match in matches]
    return [
        text
        for text, name in zip(statements, shown, strict=True)
        if field not in shown or name in (None, field)
    ]


class CallWriter:
    """Writes a function of one statement in place, and defines any other before its first use.

    `declared` names the fields that the program has already. `own` holds the program's own
    functions, for those of the driver that have no definition to copy.
    """

    def __init__(
        self,
        program: Program,
        definitions: Definitions,
        where: str,
        declared: tuple[str, ...] = (),
        own: Mapping[str, Texts] | None = None,
    ) -> None:
        self._program, self._definitions, self._own = program, definitions, own or {}
        self._field = "".join(re.findall(r"^\['(\w+)'\]", where))  # of the result, that differs
        self._in_python: set[str] = set()
        self._in_cpp = set(declared)

    def write(self, name: str, values: Mapping[str, Any], **spelled: Texts) -> None:
        """Writes one call.

        `spelled` holds the arguments that are more than numbers or lists of them.
        """
        texts = {key: self._texts(value) for key, value in values.items() if key not in spelled}
        texts |= spelled
        self._python_call(name, {key: python for key, (python, _) in texts.items()})
        self._cpp_call(name, {key: cpp for key, (_, cpp) in texts.items()})
        self._program.shows_sequences = True

    def show_effect(self, name: str) -> None:
        if then := self._definitions.then(name):
            self.write(then, {})

    def _texts(self, value: Any) -> Texts:
        cpp = braces(value) if isinstance(value, list | tuple) else cpp_scalar(value)
        return self._program.printer.value(value), cpp

    def _python(
        self, name: str, arguments: Mapping[str, str]
    ) -> tuple[list[str], list[str], list[str]]:
        """Returns a method's parameters, its statements, and the globals that those assign."""
        source = dedent(inspect.getsource(getattr(self._definitions.driver, name)))
        [function] = ast.parse(source).body
        assert isinstance(function, ast.FunctionDef)
        unbound = _Unbound(arguments)
        body = function.body[1:] if ast.get_docstring(function) else function.body
        statements = _only_field([ast.unparse(unbound.visit(node)) for node in body], self._field)
        return [given.arg for given in function.args.args[1:]], statements, unbound.assigned

    def _python_call(self, name: str, arguments: Mapping[str, str]) -> None:
        parameters, statements, _ = self._python(name, arguments)
        if len(statements) > 1:
            listed = ", ".join(f"{key}={arguments[key]}" for key in parameters)
            call = f"{name}({listed})"
            statements = [f"return {call}" if statements[-1].startswith("return ") else call]
        self._define_in_python(statements)
        self._program.add(re.sub("^return (.*)", rf"show('{name}', \1)", statements[0]), "")

    def _define_in_python(self, users: list[str]) -> None:
        # A function may also be passed on, as the first argument of `partial`.
        for name in called_in(re.sub(r"partial\((\w+)", r"\1(", text) for text in users):
            if name in self._in_python:
                continue
            self._in_python.add(name)
            if name in self._own:
                self._program.add(self._own[name][0], "")
            elif self._definitions.defines(name):
                parameters, statements, assigned = self._python(name, {})
                self._define_in_python(statements)
                lines = [*(f"global {n}" for n in assigned), *"\n".join(statements).splitlines()]
                head = f"def {name}({', '.join(parameters)}):"
                self._program.add("\n    ".join([head, *lines]), "")

    def _cpp(self, name: str) -> CppFunction:
        function = self._definitions.cpp(name)
        return replace(function, body=tuple(_only_field(list(function.body), self._field)))

    def _cpp_call(self, name: str, arguments: Mapping[str, str]) -> None:
        function = self._cpp(name)
        given = {key: arguments[key] for key in function.parameters}
        if len(function.body) == 1:
            statement = re.sub(
                r"(?<![\w.>:])\w+\b(?!\()", lambda word: given.get(word[0], word[0]), *function.body
            )
        else:
            listed = ", ".join(f"/*{key}=*/{text}" for key, text in given.items())
            call = f"{name}({listed});"
            statement = call if function.returns == "void" else f"return {call}"
        self._define_in_cpp([statement])
        self._program.add("", re.sub("^return (.*);", rf'show("{name}", \1);', statement))

    def _define_in_cpp(self, users: list[str]) -> None:
        users = [re.sub(r"/\*\w+=\*/", "", text) for text in users]
        for name, declaration in self._definitions.cpp_fields.items():
            if name not in self._in_cpp and re.search(rf"\b{name}\b", "\n".join(users)):
                self._in_cpp.add(name)
                self._program.add("", declaration)
        for name in called_in(users):
            if name in self._in_cpp:
                continue
            self._in_cpp.add(name)
            if name in self._own:
                self._program.add("", self._own[name][1])
            elif self._definitions.defines(name):
                function = self._cpp(name)
                self._define_in_cpp(list(function.body))
                self._program.add("", f"const auto {name} = [&]{function.definition};")
