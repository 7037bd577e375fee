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

from parity.core.model.devices import STAND_IN, is_assert, type_of
from parity.core.model.errors import FileFormatError
from parity.core.model.result import Aspect, Cause, Difference, Fact, Kind, Severity
from parity.core.system.files import read_text
from parity.core.values.snapshot import dtype_name

BUNDLED = Path(__file__).parent / "suite" / "known_differences.toml"
NEWEST_TORCH = "2.16.0"  # on which the bundled entries were checked
_NOT_EMPTY = msgspec.Meta(min_length=1)
_Text = Annotated[str, _NOT_EMPTY]
_EVALUATION_ERRORS = TypeError, ValueError, LookupError, ArithmeticError, RuntimeError
Reach = Literal["common", "rare", "contrived"]
# Every other pair is of low severity.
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
    """Returns the functions that a `when` may call.

    With `given`, one entry serves APIs whose arguments have different names.
    """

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


class FactPattern(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Matches a difference in which neither side raised or died, by its form and its values."""

    fact: Fact = ""
    python_value: str = ""  # a regular expression, as is the next
    cpp_value: str = ""

    def __post_init__(self) -> None:
        if not (self.fact or self.python_value or self.cpp_value):
            raise ValueError("an empty table would match every difference")
        if self.fact in ("raised", "lost"):
            raise ValueError(f"`{self.fact}` has no values; match its text with `detail`")

    def matches(self, difference: Difference) -> bool:
        return bool(
            self.fact in ("", difference.fact)
            and re.search(self.python_value, difference.python_value)
            and re.search(self.cpp_value, difference.cpp_value)
        )


@dataclass(frozen=True)
class KnownDifference:
    """One cause for which libtorch differs from Python. docs/formats.md describes each field."""

    cause: Cause
    apis: tuple[str, ...]
    aspects: tuple[str, ...]
    torch: SpecifierSet
    when: str = ""  # an expression over the arguments of the call
    facts: tuple[FactPattern, ...] = ()
    # Regular expressions over a difference's `error` and `where`, and over the names of dicts.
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
        names = {kind}
        if kind != "cpu":
            names.add("accelerators")
        # The stand-in is a plug-in only in how it is loaded.
        if kind != STAND_IN and kind == torch._C._get_privateuse1_backend_name():
            names.add("plug_ins")
        return not self.devices or not names.isdisjoint(self.devices)

    def applies_to(self, api: str, dict_name: str | None) -> bool:
        if dict_name is None:
            return api in self.apis and bool(self.when)
        return api in self.apis and bool(self.dicts and re.fullmatch(self.dicts, dict_name))

    def covers(self, difference: Difference, arguments: Mapping[str, Any] | None) -> bool:
        """Says whether this is the cause of a difference.

        `arguments` is None for a dict, which is one sample already.
        """
        if is_assert(difference.error):
            # An assert is a device's way to refuse, and does not bring the CPU's message.
            difference = replace(difference, aspect="refusal", is_fatal=False)
        elif not self._fits_evidence(difference):
            return False
        return (
            difference.aspect in self.aspects
            and (self.any_form or self._fits_kind(difference))
            and bool(re.search(self.where, difference.where))
            and (arguments is None or self.holds_for(arguments))
        )

    def _fits_evidence(self, difference: Difference) -> bool:
        """Holds an error against `detail`, and any other difference against `facts`."""
        if not (self.detail or self.facts):
            return True
        if difference.error:
            return bool(self.detail and re.search(self.detail, difference.error))
        return any(pattern.matches(difference) for pattern in self.facts)

    def _fits_kind(self, difference: Difference) -> bool:
        if self.cause.kind == "crash" or difference.is_fatal:
            return self.cause.kind == "crash" and difference.is_fatal
        return difference.python_raises == (self.cause.kind == "missing_check")

    def holds_for(self, arguments: Mapping[str, Any]) -> bool:
        """Evaluates `when` on the arguments of one call."""
        names = {**arguments, "inf": float("inf")}
        evaluator = simpleeval.EvalWithCompoundTypes(names=names, functions=_functions(arguments))
        try:
            return bool(evaluator.eval(self.when, _parsed(self.when)))
        except (simpleeval.InvalidExpression, *_EVALUATION_ERRORS):
            # It speaks of an argument or a shape that this call lacks. An entry that fits no call
            # at all is reported as stale.
            return False


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    id: _Text
    kind: Kind
    apis: Annotated[tuple[str, ...], _NOT_EMPTY]
    aspects: Annotated[tuple[Aspect, ...], _NOT_EMPTY]
    torch: _Text
    cause: _Text
    when: str = ""
    facts: tuple[FactPattern, ...] = ()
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
    fields = msgspec.structs.asdict(table)
    for key in ("cause", "when", "detail", "where", "dicts"):
        fields[key] = " ".join(fields[key].split())  # so that a long one may take several lines
    severity = _SEVERITIES.get((table.kind, table.reach), "low")
    fields["cause"] = Cause(
        fields.pop("id"), fields.pop("kind"), fields["cause"], severity=severity
    )
    fields["torch"] = SpecifierSet(table.torch)
    fields["devices"] = tuple(name.strip().lower() for name in table.devices)
    entry = KnownDifference(**fields)

    if not (entry.when or entry.dicts):
        raise ValueError("it would cover every sample; narrow it with `when` or `dicts`")
    compile(entry.when or "True", "when", "eval")
    values = (text for fact in entry.facts for text in (fact.python_value, fact.cpp_value))
    for pattern in (entry.detail, entry.where, entry.dicts, *values):
        re.compile(pattern)
    return entry


def read_known(path: Path, torch_version: str | None) -> list[KnownDifference]:
    """Returns the entries that hold for this version of torch, or all of them for None."""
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
    """Returns the version whose entries stand in for a newer torch's, or "" if none has to."""
    is_newer = Version(torch.__version__).release > Version(NEWEST_TORCH).release
    return NEWEST_TORCH if is_newer else ""


def bundled_known() -> list[KnownDifference]:
    return read_known(BUNDLED, assumed_torch() or torch.__version__)
