"""Each known difference in full, as `explain` and the report show it."""

from __future__ import annotations

import difflib
import re
import textwrap
from dataclasses import dataclass
from functools import cache

import torch

from parity.core.model.case import Checks
from parity.core.model.errors import AbsentInCpp, ParityError
from parity.core.model.result import SEVERITIES, Cause, Kind
from parity.libtorch.apis.catalogue import catalogue, python_name_of
from parity.libtorch.apis.workarounds import workarounds
from parity.libtorch.known import BUNDLED, KnownDifference, read_known

NO_WORKAROUND = "There is none that we know of, other than to avoid such a call."
_ISSUES = "https://github.com/pytorch/pytorch/issues/"
_EFFECTS: dict[Kind, str] = {
    "silent": "a silent wrong value",
    "crash": "a crash",
    "refusal": "a refusal",
    "by_design": "another result by design",
    "missing_check": "a missing check",
    "faulty_case": "a fault of PyTorch's test",
}
_CALLS = {"common": "an ordinary call", "rare": "an unusual call", "contrived": "a contrived call"}
_WITHOUT_CODE = {
    "missing_check": "None is needed for a call that Python accepts.",
    "faulty_case": "None is needed, since libtorch is not at fault.",
}
_WIDTH, _MOST_SUGGESTED = 100, 6


@dataclass(frozen=True)
class Explanation:
    cause: Cause
    apis: tuple[str, ...]
    rows: dict[str, str]  # what is said of it, by label
    code: str  # of its workaround

    @property
    def workaround(self) -> str:
        return "\n".join(filter(None, [self.rows["workaround"], self.code]))

    def __str__(self) -> str:
        lines = [f"{self.cause.id}: {self.cause.text}"]
        for label, text in self.rows.items():
            lines += textwrap.wrap(
                text,
                _WIDTH,
                initial_indent=f"  {label:<12}",
                subsequent_indent=" " * 14,
                break_long_words=False,
                break_on_hyphens=False,
            )
        return "\n".join([*lines, *textwrap.indent(self.code, " " * 16).splitlines()])


def _explanation(known: KnownDifference) -> Explanation:
    cause, workaround = known.cause, workarounds().get(known.cause.id)
    versions = ", ".join(sorted(map(str, known.torch), reverse=True))
    if known.devices:
        versions += f", on {', '.join(known.devices)} only"
    advice = workaround.text if workaround else _WITHOUT_CODE.get(cause.kind, NO_WORKAROUND)
    rows = {
        "severity": f"{cause.severity}: {_EFFECTS[cause.kind]}, on {_CALLS[known.reach]}",
        "APIs": ", ".join(known.apis),
        "call": known.call,
        "torch": versions,
        "source": known.source,
        "upstream": f"{_ISSUES}{known.upstream}" if known.upstream else "No issue was found.",
        "workaround": advice,
    }
    return Explanation(cause, known.apis, rows, workaround.code if workaround else "")


@cache
def entries() -> dict[str, Explanation]:
    """Returns the known differences of every version of torch by their ids, the worst first."""
    found = map(_explanation, read_known(BUNDLED, None))
    ordered = sorted(
        found, key=lambda e: (SEVERITIES.index(e.cause.severity), [*_EFFECTS].index(e.cause.kind))
    )
    return {entry.cause.id: entry for entry in ordered}


def operator_for(name: str) -> str:
    """Returns the name of ATen's operator, which C++ has as torch::NAME, or "" if there is none."""
    words = re.sub("(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return words if hasattr(torch.ops.aten, words) else ""


def _last_word(api: str) -> str:
    return api.strip().replace(".", "::").rpartition("::")[2]


def workaround_of(cause: Cause) -> str:
    """Only one that comes with code is worth showing beside a failure."""
    entry = entries().get(cause.id)
    return entry.workaround if entry and entry.code else ""


def explain(name: str) -> str:
    """Describes the entry with this id, or those of an API, however either language spells it."""
    if entry := entries().get(name.strip().lower().replace("_", "-")):
        return str(entry)
    word = _last_word(name)
    by_word: dict[str, list[str]] = {}
    for api in catalogue():
        for spelling in {_last_word(api), python_name_of(api)}:
            by_word.setdefault(spelling, []).append(api)
    alike = [api for key, apis in by_word.items() if key.lower() == word.lower() for api in apis]
    if not (apis := by_word.get(word, alike)):
        names = [*by_word, *entries()]
        close = [name for name in names if word and word.lower() in name.lower()][:_MOST_SUGGESTED]
        close = close or difflib.get_close_matches(word, names, 1)
        hint = f" Is it {' or '.join(close)}?" if close else ""
        raise ParityError(f"No known difference or API is named {name!r}.{hint}")
    found = [str(entry) for entry in entries().values() if set(apis) & set(entry.apis)]
    with_entries = {api for entry in entries().values() for api in entry.apis}
    others = [f"See {api} too." for api in dict.fromkeys(alike) if api in with_entries - {*apis}]
    return "\n\n".join([*(found or map(_without_entries, apis)), *others])


def _without_entries(api: str) -> str:
    try:
        lacks = ", ".join(catalogue()[api]().case(list, Checks()).missing_options)
    except AbsentInCpp:
        if operator := operator_for(_last_word(api)):
            return f"C++ has no {api}. Call torch::{operator}."
        return f"C++ has no {api}."
    if lacks:
        return f"{api} has no known difference. C++ lacks its options {lacks}."
    return f"{api} has no known difference."
