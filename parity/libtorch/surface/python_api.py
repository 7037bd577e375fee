"""The public modules and functions of Python's torch.nn, and their signatures."""

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch.nn.functional as F
from torch import nn

from parity.core.model.errors import CaseError
from parity.libtorch.surface.api import api_label
from parity.libtorch.surface.spelling import NOT_FUNCTIONALS

_NAMESPACES = {"init": nn.init, "utils": nn.utils, "utils::rnn": nn.utils.rnn}


@dataclass(frozen=True)
class PythonApi:
    name: str
    target: Callable[..., Any]
    namespace: str = ""  # within torch::nn, such as "init"

    @property
    def is_module(self) -> bool:
        return inspect.isclass(self.target)

    @property
    def label(self) -> str:
        return api_label(self.name, self.is_module, self.namespace)

    @property
    def methods(self) -> list[str]:
        """Lists the methods that its class adds to those of every module."""
        own = (name for name in dir(self.target) if name[0] != "_" and not hasattr(nn.Module, name))
        return [name for name in own if inspect.isfunction(getattr(self.target, name))]

    @property
    def python_name(self) -> str:
        if self.namespace:
            return f"nn.{self.namespace.replace('::', '.')}.{self.name}"
        return f"nn.{self.name}" if self.is_module else f"F.{self.name}"


def _is_functional(name: str, value: object) -> bool:
    from_elsewhere = inspect.isfunction(value) and value.__module__ != F.__name__
    return inspect.isroutine(value) and not from_elsewhere and name not in NOT_FUNCTIONALS


@cache
def public_apis() -> dict[str, PythonApi]:
    modules = {
        name: value
        for name, value in vars(nn).items()
        if inspect.isclass(value) and issubclass(value, nn.Module)
    }
    functionals = {name: value for name, value in vars(F).items() if _is_functional(name, value)}
    apis = [PythonApi(name, target) for name, target in sorted((modules | functionals).items())]
    for namespace, module in _NAMESPACES.items():
        for name in sorted(module.__all__):
            is_deprecated_alias = hasattr(module, f"{name}_")
            if inspect.isfunction(target := getattr(module, name)) and not is_deprecated_alias:
                apis.append(PythonApi(name, target, namespace))
    return {api.label: api for api in apis if not api.name.startswith("_")}


def find_api(target: object) -> PythonApi | None:
    return next((api for api in public_apis().values() if api.target is target), None)


def _documented_signature(api: PythonApi) -> inspect.Signature:
    """Parses the first line of the docs.

    Builtins and recurrent modules give their parameters only there.
    """
    stated = re.match(r"\s*\w+(\(.*?\))", api.target.__doc__ or "", re.DOTALL)
    if not stated:
        raise CaseError(f"{api.python_name} has no signature, and its documentation gives none.")
    definition = ast.parse(f"def f{stated[1]}: ...").body[0]
    assert isinstance(definition, ast.FunctionDef)
    names = [argument.arg for argument in definition.args.args]
    defaults = [ast.literal_eval(default) for default in definition.args.defaults]
    defaults = [inspect.Parameter.empty] * (len(names) - len(defaults)) + defaults
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature(
        [inspect.Parameter(name, kind, default=d) for name, d in zip(names, defaults, strict=True)]
    )


def _is_opaque(signature: inspect.Signature) -> bool:
    return list(signature.parameters) == ["args", "kwargs"]


def signature_of(api: PythonApi) -> inspect.Signature:
    """Returns the signature of a function, or of a module's constructor."""
    if inspect.isbuiltin(api.target):
        return _documented_signature(api)
    signature = inspect.signature(api.target)
    if not _is_opaque(signature):
        return signature
    if not api.is_module:
        # A pooling function that dispatches on `return_indices`.
        return inspect.signature(getattr(F, f"{api.name}_with_indices"))
    is_documented = (api.target.__doc__ or "").startswith("__init__(")
    return _documented_signature(api) if is_documented else inspect.Signature()


def forward_signature(module: Any) -> inspect.Signature:
    return inspect.Signature(list(inspect.signature(module.forward).parameters.values())[1:])
