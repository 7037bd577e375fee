"""Reads the installed headers of torch::nn and torch::optim."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from cxxheaderparser.errors import CxxParseError
from cxxheaderparser.simple import ClassScope, NamespaceScope, parse_string
from cxxheaderparser.types import Function, NameSpecifier, PQName

from parity.core.model.errors import AbsentInCpp, CaseError
from parity.core.system.toolchain import Toolchain
from parity.libtorch.surface.api import CppApi, CppParameter, Options, Signature, api_label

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
_HEADERS = (
    "nn/options/*.h",
    "nn/functional/*.h",
    "nn/modules/*.h",
    "nn/init.h",
    "nn/utils/*.h",
    "optim/*.h",
    "optim/schedulers/*.h",
)
_NOT_NEEDED = ("optimizer.h", "serialize.h")


def _last_name(name: PQName) -> str:
    segment = name.segments[-1]
    return segment.name if isinstance(segment, NameSpecifier) else ""


def _signature(function: Function) -> Signature:
    parameters = tuple(
        CppParameter(
            parameter.name or "",
            re.sub(r"^const |&+$", "", parameter.type.format()).replace("torch::Tensor", "Tensor"),
            parameter.default.format() if parameter.default else None,
        )
        for parameter in function.parameters
    )
    is_void = function.return_type is not None and function.return_type.format() == "void"
    return Signature(_last_name(function.name), parameters, is_void)


def _aliases(scope: NamespaceScope | ClassScope) -> dict[str, str]:
    typedefs = {typedef.name: typedef.type.format() for typedef in scope.typedefs}
    return typedefs | {alias.alias: alias.type.format() for alias in scope.using_alias}


class Frontend:
    def __init__(self, include: Path) -> None:
        self._functions: dict[tuple[str, str], Signature] = {}
        self._classes: dict[str, ClassScope] = {}
        self._aliases: dict[str, str] = {}
        self._unreadable: list[str] = []
        for pattern in _HEADERS:
            for header in sorted((include / "torch").glob(pattern)):
                if header.name not in _NOT_NEEDED:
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
        for function in scope.functions:
            self._functions.setdefault(
                (scope.name, _last_name(function.name)), _signature(function)
            )
        for inner in scope.namespaces.values():
            self._collect(inner)

    def _absent(self, label: str) -> Exception:
        # A header that we could not read may hold the API, or its options.
        if self._unreadable:
            return CaseError(f"A header of torch cannot be read: {self._unreadable[0]}")
        return AbsentInCpp(f"C++ has no {label}")

    def api(
        self, name: str, is_module: bool, namespace: str = "", methods: Collection[str] = ()
    ) -> CppApi:
        """Reads one API of torch::nn.

        Of a module's `methods`, it includes those that C++ has too.
        """
        found = self._module(name, methods) if is_module else self._function(name, namespace)
        if not found or (self._unreadable and not found.options):
            raise self._absent(api_label(name, is_module, namespace))
        return found

    def optimizer(self, name: str) -> tuple[Options, Mapping[str, str]]:
        """Returns an optimizer's options, and the type of each field of its state."""
        options = self._options("torch::optim::", f"{name}Options")
        state = self._options("torch::optim::", f"{name}ParamState")
        if not (options and state):
            raise self._absent(f"torch::optim::{name}")
        return options, state.fields

    def scheduler(self, name: str) -> tuple[Signature, dict[str, list[str]]]:
        """Returns a scheduler's constructor, and the enumerators of its enums."""
        if not (constructor := self._method(name, name)):
            raise self._absent(f"torch::optim::{name}")
        enums = self._classes[name].enums
        return constructor, {_last_name(e.typename): [v.name for v in e.values] for e in enums}

    def _function(self, name: str, namespace: str) -> CppApi | None:
        scope = namespace.rpartition("::")[2] or "functional"
        if not (signature := self._functions.get((scope, name))):
            return None
        if namespace:  # where enumerators hide behind an alias
            spelled = (
                replace(p, spelled_out=self._spelled_out(p.type, {})) for p in signature.parameters
            )
            signature = replace(signature, parameters=tuple(spelled))
        methods = {"": signature}
        if variant := self._functions.get((scope, f"{name}_{_WITH_INDICES}")):
            methods[_WITH_INDICES] = variant
        types = [parameter.type for parameter in signature.parameters if parameter.is_options]
        return CppApi(
            name, False, self._options("F::", types[0]) if types else None, methods, namespace
        )

    def _module(self, name: str, others: Collection[str]) -> CppApi | None:
        if not (forward := self._method(f"{name}Impl", "forward")):
            return None
        wanted = {_WITH_INDICES: f"forward_{_WITH_INDICES}", **{other: other for other in others}}
        found = {key: self._method(f"{name}Impl", method) for key, method in wanted.items()}
        methods = {"": forward} | {key: method for key, method in found.items() if method}
        if packed := self._method(f"{name}Impl", "forward_with_packed_input"):
            first = replace(packed.parameters[0], name=forward.parameters[0].name)
            methods["packed"] = replace(packed, parameters=(first, *packed.parameters[1:]))
        options = self._options("torch::nn::", f"{name}Options")
        pretrained = self._options("torch::nn::", f"{name}FromPretrainedOptions")
        return CppApi(name, True, options, methods, pretrained=pretrained)

    def _method(self, class_name: str, name: str) -> Signature | None:
        if not (scope := self._classes.get(class_name)):
            return None
        own = [
            _signature(m)
            for m in scope.methods
            if _last_name(m.name) == name and m.access == "public"
        ]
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
def frontend() -> Frontend:
    return Frontend(Toolchain.from_environment().frontend_include)
