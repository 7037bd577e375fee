"""Turns one dict in PyTorch's format into a case."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from parity.core.model.calls import spell_arguments
from parity.core.model.case import Case, Checks, Mode, Project, Show, Step, Trial
from parity.core.model.declarations import Declaration
from parity.core.model.errors import CaseError
from parity.core.values.seeding import isolated, seed_of
from parity.core.values.tensors import differentiable_in
from parity.libtorch.codegen.dicts import function_entry, module_entry, reserved
from parity.libtorch.surface.api import api_label
from parity.libtorch.surface.python_api import find_api

Params = Mapping[str, Any]

_FUNCTIONAL_KEYS = ("cpp_options_args", "cpp_function_call")
_CPP_KEYS = (*_FUNCTIONAL_KEYS, "cpp_constructor_args", "cpp_var_map")
_VALUE_KEYS = ("input", "target", "extra_args", "constructor_args")
_KEYS = (
    *_CPP_KEYS,
    *(f"{key}{form}" for key in _VALUE_KEYS for form in ("", "_fn", "_size")),
    *("constructor", "module_name", "fullname", "desc", "default_dtype", "rtol", "atol"),
    *("has_parity", "test_cuda", "test_accelerator", "test_cpp_api_parity"),
)
# Close enough to catch a slip, but not `test_cpu` or `output_size` of PyTorch's other tests.
_TYPO_CUTOFF = 0.87
_CPP_TYPES = {bool: "bool", int: "int64_t", float: "double", str: "std::string"}
# Eval comes last too, to see what training left behind.
_MODES: tuple[Mode, ...] = ("eval", "train", "eval")


def wrap_functional(fn: Callable[..., Any], **kwargs: Any) -> type[nn.Module]:
    """The `constructor` of a functional dict: `fn` gets the dict's inputs, then `kwargs`."""

    class Wrapped(nn.Module):
        def forward(self, *inputs: Any) -> Any:
            return fn(*inputs, **kwargs)

    return Wrapped


def _is_functional(params: Params) -> bool:
    # True of PyTorch's wrapper and of ours, and it takes no import of PyTorch's test code.
    return "wrap_functional.<locals>" in getattr(params.get("constructor"), "__qualname__", "")


@cache
def _function_spelled(letters: str) -> str:
    """Finds the function with these letters, as `mse_loss` has those of MSELoss, or returns ""."""
    for name, value in vars(F).items():
        is_public = name == name.strip("_")
        if is_public and name.replace("_", "") == letters.lower() and inspect.isroutine(value):
            return name
    return ""


def _wrapped(params: Params) -> Mapping[str, Any]:
    """Returns the `fn` and the `kwargs` that `wrap_functional` was given."""
    forward = params["constructor"].forward
    cells = (cell.cell_contents for cell in forward.__closure__ or ())
    return dict(zip(forward.__code__.co_freevars, cells, strict=True))


def _runs_only_torch(params: Params, checks: Checks) -> bool:
    if checks.invariants or checks.normalize:
        return False
    python = params.get("constructor") or nn.Module
    if _is_functional(params) and hasattr(python, "forward"):
        python = _wrapped(params).get("fn")
    return str(getattr(python, "__module__", "")).partition(".")[0] == "torch"


@cache
def _key_meant_by(key: str) -> str | None:
    return next(iter(difflib.get_close_matches(key, _KEYS, 1, _TYPO_CUTOFF)), None)


def _function_name(params: Params) -> str:
    given = [key for key in _FUNCTIONAL_KEYS if key in params]
    if len(given) != 1:
        keys = "both `{}` and `{}`" if given else "neither `{}` nor `{}`"
        raise CaseError(
            f"It has {keys.format(*_FUNCTIONAL_KEYS)}. Give exactly one, such as "
            "cpp_options_args='F::SoftmaxFuncOptions(1)' or cpp_function_call='F::softmax(i0, 1)'."
        )
    text = str(params[given[0]])
    is_options = given[0] == "cpp_options_args"
    pattern = r"(\w+)FuncOptions\b" if is_options else r"(\w+)\s*\("
    if not (named := re.search(r"\b(?:F|functional)\s*::\s*" + pattern, text)):
        form = "F::<Name>FuncOptions(...)" if is_options else "F::<name>(...)"
        raise CaseError(f"`{given[0]}` must have the form {form}, but is {text!r}.")

    name = _function_spelled(named[1]) if is_options else named[1]
    if not inspect.isroutine(vars(F).get(name)):
        functions = [known for known, value in vars(F).items() if inspect.isroutine(value)]
        wanted = name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", named[1]).lower()
        raise CaseError(
            f"torch.nn.functional has no function `{wanted}`, which `{given[0]}` names. "
            + _suggestion(wanted, functions, "Check its spelling.")
        )
    return str(name)


def _suggestion(word: str, choices: Any, otherwise: str) -> str:
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean `{close[0]}`?" if close else otherwise


def _module_name(params: Params) -> str:
    name = params.get("module_name") or str(params.get("fullname") or "").partition("_")[0]
    if not re.fullmatch(r"[A-Za-z]\w*", str(name)):
        raise CaseError(
            "It does not name a module. Give `module_name`, or a `fullname` that starts with the "
            "module's name. For a functional, make `constructor` with parity.wrap_functional."
        )
    return str(name)


def _variant(params: Params, subject: str) -> str:
    description = f"_{params['desc']}" if params.get("desc") else ""
    return str(params.get("fullname") or f"{subject}{description}")


def _drawn(size: Any) -> Any:
    if isinstance(size, list):
        return [_drawn(item) for item in size]
    return size.double() if isinstance(size, torch.Tensor) else torch.randn(size)


def _value(params: Params, key: str) -> Any:
    if key in params:
        return params[key]
    if f"{key}_fn" in params:
        return params[f"{key}_fn"]()
    return _drawn(params[f"{key}_size"]) if f"{key}_size" in params else None


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return () if value is None else tuple(value) if isinstance(value, tuple | list) else (value,)


def _step(params: Params) -> Step:
    inputs = _as_tuple(_value(params, "input"))
    if not inputs:
        raise CaseError("It has no input. Give `input`, `input_size` or `input_fn`.")
    groups = {
        "i": inputs,
        "t": _as_tuple(_value(params, "target")),
        "e": _as_tuple(_value(params, "extra_args")),
    }
    passed = {f"{p}{n}": value for p, values in groups.items() for n, value in enumerate(values)}
    mapped = dict(params.get("cpp_var_map") or {})
    if unusable := reserved(mapped) + [name for name in mapped if name in passed]:
        raise CaseError(f"`cpp_var_map` cannot use the name {unusable[0]!r}. Choose another.")
    for name, value in mapped.items():
        if isinstance(value, str):
            if value != "_get_input()" or len(inputs) > 1:
                raise CaseError(
                    f"`cpp_var_map` maps {name!r} to {value!r}. Give a tensor, or '_get_input()' "
                    "if the dict has one input; several are i0, i1 and so on."
                )
            mapped[name] = inputs[0]
    return Step(
        tuple(passed.values()),
        arg_names=tuple(passed),
        cpp_values=passed | mapped,
        differentiate=differentiable_in(passed),
    )


def _variables(step: Step) -> dict[str, str]:
    types = {}
    for name, value in step.cpp_values.items():
        if not isinstance(value, torch.Tensor) and type(value) not in _CPP_TYPES:
            raise CaseError(
                f"{name} is a {type(value).__name__}. Give a tensor, a number or a string."
            )
        types[name] = _CPP_TYPES.get(type(value), "Tensor")
    return types


def _one_line(code: str) -> str:
    return re.sub(r"(?<=\() | (?=\.)", "", " ".join(code.split()))


def _functional(params: Params, name: str, step: Step, blank: Trial) -> Case:
    function = _function_name(params)
    if "cpp_constructor_args" in params:
        raise CaseError("`cpp_constructor_args` is for modules. Remove it from this functional.")
    cpp = params.get("cpp_function_call") or (
        f"F::{function}({', '.join(step.arg_names)}, {params['cpp_options_args']})"
    )
    wrapped = _wrapped(params)

    def spell(_: Trial, __: Step | None, show: Show) -> tuple[str, str]:
        target = wrapped.get("fn")
        api = find_api(target)
        arguments = spell_arguments(replace(step, kwargs=wrapped.get("kwargs", {})), show)
        python_name = api.python_name if api else getattr(target, "__name__", "constructor()")
        return python_name + arguments, _one_line(cpp)

    trial = replace(blank, python=params["constructor"](), steps=(step,))
    return Case(function_entry(name, _variables(step), cpp), lambda: [trial], spell)


def _module(params: Params, name: str, step: Step, blank: Trial) -> Case:
    module = _module_name(params)
    if misplaced := [key for key in _FUNCTIONAL_KEYS if key in params]:
        raise CaseError(
            f"`{misplaced[0]}` is for functionals. Make `constructor` with "
            "parity.wrap_functional, or give `cpp_constructor_args` instead."
        )
    if not (constructor := params.get("constructor") or getattr(nn, module, None)):
        hint = _suggestion(module, dir(nn), "Check its spelling, or give `constructor`.")
        raise CaseError(f"torch.nn has no module `{module}`. {hint}")
    arguments = _as_tuple(_value(params, "constructor_args"))
    options = str(params.get("cpp_constructor_args") or "")
    names = tuple(f"constructor_args[{position}]" for position in range(len(arguments)))
    construction = Step(arguments, arg_names=names, cpp_values=step.cpp_values)

    def spell(_: Trial, called: Step | None, show: Show) -> tuple[str, str]:
        python = f"nn.{module}{spell_arguments(construction, show)}"
        if not inspect.isclass(constructor):
            python = " ".join(repr(constructor(*arguments)).split())
        cpp = f"torch::nn::{module}({_one_line(options)})"
        if called is None:
            return python, cpp
        return python + spell_arguments(called, show), f"{cpp}({', '.join(step.arg_names)})"

    steps = tuple(replace(step, mode=mode) for mode in _MODES)
    trial = replace(blank, python=constructor, construction=construction, steps=steps)
    entry = module_entry(name, _variables(step), module, options, step.arg_names)
    return Case(entry, lambda: [trial], spell)


def _load(params: Params, name: str, project: Project, checks: Checks) -> Case:
    for key in map(str, params):
        if key.lower().startswith("cpp") and key not in _CPP_KEYS:
            hint = _suggestion(key.lower(), _CPP_KEYS, f"The keys are {', '.join(_CPP_KEYS)}.")
            raise CaseError(f"`{key}` is not a key of the dict format. {hint}")
        if key not in _KEYS and (meant := _key_meant_by(key)):
            raise CaseError(f"`{key}` is not a key of the dict format. Did you mean `{meant}`?")
    dtype = params.get("default_dtype") or torch.get_default_dtype()
    if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise CaseError(f"`default_dtype` must be a dtype such as torch.float64, not {dtype!r}.")
    blank = Trial(nn.Identity, (), dtype, seed=seed_of(name))
    with isolated(blank.seed, dtype):
        make = _functional if _is_functional(params) else _module
        case = make(params, name, _step(params), blank)
    return replace(case, project=project, checks=replace(checks, python_must_run=True))


def declare_dict(
    params: Params, file: Path, line: int, project: Project, checks: Checks
) -> Declaration:
    """Declares a dict's case. It never raises, so that a faulty dict fails only its own test."""
    params, is_functional = dict(params), _is_functional(params)
    try:
        subject = _function_name(params) if is_functional else _module_name(params)
        api = api_label(subject, not is_functional)
    except CaseError:
        subject, api = f"line_{line}", ""
    prefix = "test_torch_nn_functional_" if is_functional else "test_torch_nn_"
    name = prefix + _variant(params, subject)
    return Declaration(
        name,
        api or name,
        file,
        line,
        lambda: _load(params, name, project, checks),
        is_dict=True,
        runs_only_torch=_runs_only_torch(params, checks),
        devices=() if params.get("test_cuda", params.get("test_accelerator", True)) else ("cpu",),
        xfail=None if params.get("has_parity", True) else "the dict says has_parity=False",
    )
