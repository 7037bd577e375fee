"""A result as a person reads it: what differs, where, by how much, and what to do next."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from parity.result import Difference, Result

_SHOWN_CALLS = 5
_HEADLINES = {
    "agree": "agrees",
    "differ": "differs",
    "crash": "crashes in C++",
    "timeout": "times out in C++",
    "build_error": "does not build",
    "absent": "cannot be said in C++",
    "skipped": "was not checked",
    "error": "could not be checked",
}


def _row(label: str, text: str) -> str:
    first, _, rest = text.partition("\n")
    return f"  {label:<10}  {first}" + ("\n" + textwrap.indent(rest, " " * 14) if rest else "")


def _call_rows(differences: list[Difference], show_mode: bool) -> list[str]:
    first = differences[0]
    rows = []
    if first.call:
        mode = f"   in {first.mode} mode" if show_mode and first.mode != "as_built" else ""
        rows += [_row("Python", first.call + mode), _row("C++", first.cpp_call)]
    for item in differences:
        label = "stopped" if item.is_fatal else item.aspect
        rows.append(_row(label, f"{item.where}: {item.detail}" if item.where else item.detail))
    causes = dict.fromkeys(item.cause.text for item in differences if item.cause)
    return rows + [_row("known", text) for text in causes]


def describe(result: Result, *, declared_at: str, rerun: str, reason: str = "") -> str:
    # In the bundled suite, what is already known would bury what is new.
    shown = [item for item in result.differences if result.source == "user" or not item.cause]
    dtypes = list(dict.fromkeys(item.dtype for item in shown if item.dtype))
    lines = [", ".join([f"{result.api} {_HEADLINES[result.status]} on {result.device}", *dtypes])]
    calls = [
        list(group)
        for _, group in groupby(dict.fromkeys(shown), lambda item: (item.call, item.mode))
    ]
    for number, differences in enumerate(calls[:_SHOWN_CALLS]):
        lines += [""] * bool(number) + _call_rows(differences, not result.api.startswith("F::"))
    if len(calls) > _SHOWN_CALLS:
        count = f"{result.differing_samples} of {result.samples} calls differ"
        lines += ["", _row("in all", f"{count}; --parity-json lists more of them")]
    if result.message:
        lines.append(
            _row("compiler" if result.status == "build_error" else "cause", result.message)
        )
    if reason:
        lines.append(_row("expected", reason))
    lines += [_row("note", note) for note in result.notes]
    return "\n".join(
        [*lines, _row("declared", f"{result.id} at {declared_at}"), _row("rerun", rerun)]
    )


def summary(results: Iterable[Result]) -> list[str]:
    results = list(results)
    counts = Counter(
        f"{result.status} as expected"
        if result.expected and result.status != "agree"
        else result.status
        for result in results
    )
    samples = sum(result.samples for result in results)
    totals = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    lines = [f"{totals}; {samples:,} calls ran on both sides"]
    for result in results:
        if result.unexercised_options:
            lines.append(f"{result.api}: not exercised: {', '.join(result.unexercised_options)}")
        if result.status == "agree" and result.source == "user":
            lines += [f"{result.id}: {note}" for note in result.notes]
    return lines
