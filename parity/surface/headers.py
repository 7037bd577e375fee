"""Reads the installed headers of torch::nn."""

import re
from functools import cache
from pathlib import Path

from cxxheaderparser.errors import CxxParseError
from cxxheaderparser.simple import ClassScope, NamespaceScope, parse_string
from cxxheaderparser.types import Function, NameSpecifier, PQName

from parity.errors import AbsentInCpp, CaseError, NotChecked
from parity.surface.api import CppApi, Options, Parameter, Signature, api_label

# The parser has no preprocessor, so each macro becomes what it declares.
_REWRITES = [
    (r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', r"\1"),
    (r"^[ \t]*#(?:[^\n]*\\\n)*[^\n]*", ""),
    (r"\bTORCH_API\b|\bTORCH_MODULE\(\w+\);", ""),
    (r"\bTORCH_ARG\(\s*([^;]+?),\s*(\w+)\)", r"\1 \2"),
    (r"\bTORCH_OPTIONS_CTOR_VARIANT_ARG\d\(\s*(\w+)[^)]*\)", r"\1();"),
    (r"\bFORWARD_HAS_DEFAULT_ARGS\(.*?\}\s*\)", ""),
]
_WITH_INDICES = "with_indices"


def _last_name(name: PQName) -> str:
    segment = name.segments[-1]
    return segment.name if isinstance(segment, NameSpecifier) else ""


def _signature(function: Function) -> Signature:
    parameters = tuple(
        Parameter(
            parameter.name or "",
            re.sub(r"^const |&+$", "", parameter.type.format()).replace("torch::Tensor", "Tensor"),
            parameter.default.format() if parameter.default else None,
        )
        for parameter in function.parameters
    )
    return Signature(_last_name(function.name), parameters)


def _aliases(scope: NamespaceScope | ClassScope) -> dict[str, str]:
    typedefs = {typedef.name: typedef.type.format() for typedef in scope.typedefs}
    return typedefs | {alias.alias: alias.type.format() for alias in scope.using_alias}


class Frontend:
    def __init__(self, include: Path) -> None:
        self._functions: dict[str, Signature] = {}
        self._classes: dict[str, ClassScope] = {}
        self._aliases: dict[str, str] = {}
        self._unreadable: list[str] = []
        root = include / "torch" / "nn"
        self._containers = {
            name
            for header in (root / "modules" / "container").glob("*.h")
            for name in re.findall(r"class (?:TORCH_API )?(\w+)Impl\b", header.read_text("utf-8"))
        }
        for folder in ("options", "functional", "modules"):
            for header in sorted((root / folder).glob("*.h")):
                self._read(header)

    def _read(self, header: Path) -> None:
        text = header.read_text("utf-8")
        for pattern, replacement in _REWRITES:
            text = re.sub(pattern, replacement, text, flags=re.DOTALL | re.MULTILINE)
        try:
            self._collect(parse_string(text, filename=str(header)).namespace)
        except CxxParseError as error:
            self._unreadable.append(str(error))

    def _collect(self, scope: NamespaceScope) -> None:
        self._aliases |= _aliases(scope)
        self._classes |= {_last_name(cls.class_decl.typename): cls for cls in scope.classes}
        if scope.name == "functional":
            for function in scope.functions:
                self._functions.setdefault(_last_name(function.name), _signature(function))
        for inner in scope.namespaces.values():
            self._collect(inner)

    def api(self, name: str, is_module: bool) -> CppApi:
        if is_module and name in {*self._containers, "Module"}:
            raise NotChecked("it holds or underlies other modules, and has no call of its own")
        found = self._module(name) if is_module else self._function(name)
        # A header that we could not read may hold the API, or its options.
        if self._unreadable and not (found and found.options):
            raise CaseError(f"A header of torch cannot be read: {self._unreadable[0]}")
        if not found:
            raise AbsentInCpp(f"C++ has no {api_label(name, is_module)}")
        return found

    def _function(self, name: str) -> CppApi | None:
        if not (signature := self._functions.get(name)):
            return None
        methods = {"": signature}
        if variant := self._functions.get(f"{name}_{_WITH_INDICES}"):
            methods[_WITH_INDICES] = variant
        types = [parameter.type for parameter in signature.parameters if parameter.is_options]
        return CppApi(name, False, self._options("F::", types[0]) if types else None, methods)

    def _module(self, name: str) -> CppApi | None:
        if not (forward := self._method(f"{name}Impl", "forward")):
            return None
        methods = {"": forward}
        if variant := self._method(f"{name}Impl", f"forward_{_WITH_INDICES}"):
            methods[_WITH_INDICES] = variant
        return CppApi(name, True, self._options("torch::nn::", f"{name}Options"), methods)

    def _method(self, class_name: str, name: str) -> Signature | None:
        if not (scope := self._classes.get(class_name)):
            return None
        own = [_signature(method) for method in scope.methods if _last_name(method.name) == name]
        inherited = (
            self._method(_last_name(base.typename), name) for base in scope.class_decl.bases
        )
        return next(filter(None, [*own, *inherited]), None)

    def _options(self, namespace: str, name: str) -> Options | None:
        target, _, arguments = self._spelled_out(name, {}).removesuffix(">").partition("<")
        if not (scope := self._classes.get(target.rpartition("::")[2])):
            return None
        local = _aliases(scope)
        if (template := scope.class_decl.template) and not isinstance(template, list):
            local[template.params[0].name or ""] = arguments
        constructors = [_signature(method) for method in scope.methods if method.constructor]
        needs = [[p.name for p in each.parameters if p.default is None] for each in constructors]
        fields = {
            field.name: self._spelled_out(field.type.format(), local)
            for field in scope.fields
            if field.name
        }
        fewest = sorted(needs, key=len)[0] if needs else []
        return Options(namespace + name, tuple(fewest), fields)

    def _spelled_out(self, text: str, local: dict[str, str]) -> str:
        aliases = self._aliases | local

        def expand(word: re.Match[str]) -> str:
            others = {name: value for name, value in local.items() if name != word[0]}
            return self._spelled_out(aliases[word[0]], others) if word[0] in aliases else word[0]

        return re.sub(r"\w+", expand, text)


@cache
def read_frontend(include: Path) -> Frontend:
    return Frontend(include)
