"""The known differences: a data file, validated when it is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import simpleeval
import torch
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from parity.core.model.devices import ASSERT_MARK, STAND_IN, type_of
from parity.core.model.errors import FileFormatError
from parity.core.model.result import Aspect, Cause, Difference, Kind, Severity
from parity.core.system.files import read_text
from parity.core.values.snapshot import dtype_name

BUNDLED = Path(__file__).parent / "suite" / "known_differences.toml"
NEWEST_TORCH = "2.16.0"  # on which the bundled entries were checked
_FILLED = msgspec.Meta(min_length=1)
_Text = Annotated[str, _FILLED]
_MISFITS = TypeError, ValueError, LookupError, ArithmeticError, RuntimeError
Reach = Literal["common", "rare", "contrived"]
# All else is low.
_SEVERITIES: dict[tuple[Kind, Reach], Severity] = {
    ("silent", "common"): "high",
    ("crash", "common"): "high",
    ("silent", "rare"): "medium",
    ("crash", "rare"): "medium",
    ("refusal", "common"): "medium",
    ("by_design", "common"): "medium",
}
_parsed = cache(simpleeval.SimpleEval.parse)


def _functions(arguments: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
    """What a `when` may call. With `given`, one entry serves APIs whose names differ."""

    def given(*names: str) -> list[Any]:
        return [arguments[name] for name in names if arguments.get(name) is not None]

    def passed(methods: str, name: str) -> list[Any]:
        calls = (values for method, values in arguments["script"] if re.fullmatch(methods, method))
        return [values[name] for values in calls if name in values]

    def groups() -> list[Mapping[str, Any]]:
        first = arguments["params"]
        first = first if first and isinstance(first[0], Mapping) else [{"params": first}]
        return [*first, *passed("add_param_group", "group")]

    return {
        **{function.__name__: function for function in (len, min, max, set, any, all, abs, given)},
        "calls": lambda: [method for method, _ in arguments["script"]],
        "passed": passed,
        "groups": groups,
        "default": lambda name: arguments["defaults"][name],
        "is_packed": lambda value: isinstance(value, torch.nn.utils.rnn.PackedSequence),
        "repeats": lambda items: len(set(items)) < len(items),
        "each": lambda value: list(value) if isinstance(value, tuple | list) else [value],
        "ranks": lambda *names: {tensor.ndim for tensor in given(*names)},
        "dtypes": lambda *names: {dtype_name(tensor.dtype) for tensor in given(*names)},
    }


@dataclass(frozen=True)
class KnownDifference:
    cause: Cause
    apis: tuple[str, ...]
    aspects: tuple[str, ...]
    torch: SpecifierSet
    when: str = ""  # an expression over the arguments of the call
    # Regular expressions over a difference's detail and place, and over the names of dicts.
    detail: str = ""
    where: str = ""
    dicts: str = ""
    any_form: bool = False  # it also shows as a crash, or as a refusal of either side
    devices: tuple[str, ...] = ()  # their types, `accelerators` or `plug_ins`; empty for all
    reach: Reach = "rare"
    call: str = ""  # the smallest that shows it
    source: str = ""  # in PyTorch's repository
    upstream: int | None = None  # the number of an issue there

    def holds_on(self, device: str) -> bool:
        kind = type_of(device)
        # The stand-in is a plug-in only in how it is loaded.
        is_plug_in = kind == torch._C._get_privateuse1_backend_name() != STAND_IN
        names = {kind, *["accelerators"] * (kind != "cpu"), *["plug_ins"] * is_plug_in}
        return not self.devices or not names.isdisjoint(self.devices)

    def applies_to(self, api: str, dict_name: str | None) -> bool:
        if dict_name is None:
            return api in self.apis and bool(self.when)
        return api in self.apis and bool(self.dicts and re.fullmatch(self.dicts, dict_name))

    def covers(self, difference: Difference, arguments: Mapping[str, Any] | None) -> bool:
        """`arguments` is None for a dict, which is one sample already."""
        # An assert is a device's way to refuse, and does not bring the CPU's message.
        if is_assert := ASSERT_MARK in difference.detail:
            difference = replace(difference, aspect="refusal", is_fatal=False)
        return (
            difference.aspect in self.aspects
            and (self.any_form or self._fits_kind(difference))
            and bool(is_assert or re.search(self.detail, difference.detail))
            and bool(re.search(self.where, difference.where))
            and (arguments is None or self.holds_for(arguments))
        )

    def _fits_kind(self, difference: Difference) -> bool:
        if self.cause.kind == "crash" or difference.is_fatal:
            return self.cause.kind == "crash" and difference.is_fatal
        return difference.python_raises == (self.cause.kind == "missing_check")

    def holds_for(self, arguments: Mapping[str, Any]) -> bool:
        names = {**arguments, "inf": float("inf")}
        evaluator = simpleeval.EvalWithCompoundTypes(names=names, functions=_functions(arguments))
        try:
            return bool(evaluator.eval(self.when, _parsed(self.when)))
        except (simpleeval.InvalidExpression, *_MISFITS):
            # It speaks of an argument or a shape that this call lacks. If it fits no call, it is
            # reported.
            return False


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    id: _Text
    kind: Kind
    apis: Annotated[tuple[str, ...], _FILLED]
    aspects: Annotated[tuple[Aspect, ...], _FILLED]
    torch: _Text
    cause: _Text
    when: str = ""
    detail: str = ""
    where: str = ""
    dicts: str = ""
    any_form: bool = False
    devices: tuple[_Text, ...] = ()
    reach: Reach = "rare"
    call: str = ""
    source: str = ""
    upstream: Annotated[int, msgspec.Meta(gt=0)] | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    difference: tuple[dict[str, Any], ...] = ()


def _parse(table: _Table) -> KnownDifference:
    texts = table.cause, table.when, table.detail, table.where, table.dicts
    text, when, detail, where, dicts = (" ".join(text.split()) for text in texts)
    if not (when or dicts):
        raise ValueError("it would cover every sample; narrow it with `when` or `dicts`")
    compile(when or "True", "when", "eval")
    for pattern in (detail, where, dicts):
        re.compile(pattern)
    severity = _SEVERITIES.get((table.kind, table.reach), "low")
    return KnownDifference(
        Cause(table.id, table.kind, text, severity=severity),
        table.apis,
        table.aspects,
        SpecifierSet(table.torch),
        when,
        detail,
        where,
        dicts,
        table.any_form,
        tuple(name.strip().lower() for name in table.devices),
        table.reach,
        table.call,
        table.source,
        table.upstream,
    )


def read_known(path: Path, torch_version: str | None) -> list[KnownDifference]:
    """The entries that hold for this version of torch, or all."""
    try:
        tables = msgspec.toml.decode(read_text(path), type=_File).difference
    except msgspec.DecodeError as error:
        raise FileFormatError(
            f"{path}: {error}. Write `format = 1`, then only [[difference]] tables."
        ) from error
    entries: dict[str, KnownDifference] = {}
    for number, fields in enumerate(tables, start=1):
        try:
            entry = _parse(msgspec.convert(fields, _Table))
            if entry.cause.id in entries:
                raise ValueError("an earlier entry has this id")
        except (msgspec.ValidationError, ValueError, SyntaxError, re.error) as error:
            raise FileFormatError(
                f"{path}: entry {number} ({fields.get('id')}): {error}"
            ) from error
        entries[entry.cause.id] = entry
    release = torch_version and Version(torch_version).base_version
    return [entry for entry in entries.values() if not release or release in entry.torch]


def assumed_torch() -> str:
    """The version whose entries stand in for the installed one's; empty if none has to."""
    return (
        NEWEST_TORCH if Version(torch.__version__).release > Version(NEWEST_TORCH).release else ""
    )


def bundled_known() -> list[KnownDifference]:
    return read_known(BUNDLED, assumed_torch() or torch.__version__)
