"""A result as a person reads it: what differs, where, by how much, and what to do next."""

import linecache
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from parity.core.model.devices import ABOUT_THE_STAND_IN, STAND_IN, type_of
from parity.core.model.result import GONE, Cause, Difference, Result, Run
from parity.libtorch.traps.entries import entries
from parity.report.layer_tree import layer_tree

_SHOWN_CALLS, _SHOWN_ALIKE, _LONGEST_LINE = 5, 4, 120
_SHOWN_POINTS = 7
_HEADLINES = {
    "agree": "agrees",
    "differ": "differs",
    "crash": "crashes in {side}",
    "timeout": "times out in {side}",
    "build_error": "does not build",
    "absent": "cannot be said in C++",
    "skipped": "was not checked",
    "error": "could not be checked",
}


def _row(label: str, text: str) -> str:
    first, _, rest = text.partition("\n")
    return f"  {label:<10}  {first}" + ("\n" + textwrap.indent(rest, " " * 14) if rest else "")


def _quoted(place: str) -> str:
    file, _, number = place.rpartition(":")
    path = Path(file)
    short = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path.name
    return (
        f"{short}:{number}   {linecache.getline(file, int(number)).strip()[:_LONGEST_LINE]}".strip()
    )


def _located_rows(item: Difference) -> list[str]:
    lines = {"in Python": item.python_line, "in C++": item.cpp_line}
    rows = [_row(side, _quoted(place)) for side, place in lines.items() if place]
    if found := item.diagnosis:
        doubt = " That fits here, but it is not proven for the whole case."
        rows.append(_row("cause", found.text + doubt * (not found.proven)))
    return rows


def _cause_rows(label: str, cause: Cause) -> list[str]:
    entry = entries().get(cause.id)
    way_round = [_row("workaround", entry.workaround)] if entry and entry.code else []
    return [_row(label, f"{cause.id}: {cause.text}"), *way_round]


def call_rows(differences: list[Difference]) -> list[str]:
    first = differences[0]
    rows = []
    if first.call:
        mode = f"   in {first.mode} mode" if first.is_of_module and first.mode != "as_built" else ""
        rows += [_row("Python", first.call + mode), _row("C++", first.cpp_call)]
    if first.variation:
        rows += [_row("varied", first.variation), *[_row("input", first.case)] * bool(first.case)]
    # Values of one kind, such as the items of a list, differ by the thousand.
    kinds: dict[object, list[Difference]] = defaultdict(list)
    for item in differences:
        is_named = item.aspect in ("param_grad", "names", "init", "state")
        place = re.sub(r"\d+", "", item.where) * (not is_named)
        kinds[item.aspect, item.python_line, place].append(item)
    for alike in kinds.values():
        for item in alike[:_SHOWN_ALIKE]:
            label = "stopped" if item.is_fatal else item.aspect
            rows.append(_row(label, f"{item.where}: {item.detail}" if item.where else item.detail))
            rows += _located_rows(item)
        if len(alike) > _SHOWN_ALIKE:
            rows.append(_row(alike[0].aspect, f"and {len(alike) - _SHOWN_ALIKE:,} more"))
    for side, curve in zip(
        ("Python", "C++"), first.curves * first.where.startswith("calls["), strict=False
    ):
        stride = -(-len(curve) // _SHOWN_POINTS)
        points = "".join(f"{'-' if n is None else f'{n:.5g}':>11}" for n in curve[::stride])
        rows.append(_row(f"{side} run", f"{points}   (one call in {stride})"))
    causes = dict.fromkeys(item.cause for item in differences if item.cause)
    return rows + [row for cause in causes for row in _cause_rows("known", cause)]


def describe(result: Result, *, declared_at: str, rerun: str, reason: str = "") -> str:
    # In the bundled suite, what is already known would bury what is new.
    shown = [item for item in result.differences if result.source == "user" or not item.cause]
    dtypes = list(dict.fromkeys(item.dtype for item in shown if item.dtype))
    side = next((item.side for item in result.differences if item.is_fatal), "") or "C++"
    headline = _HEADLINES[result.status].format(side=side)
    lines = [", ".join([f"{result.api} {headline} on {result.device}", *dtypes])]
    calls = [
        list(group)
        for _, group in groupby(
            dict.fromkeys(shown), lambda item: (item.call, item.mode, item.variation)
        )
    ]
    # Calls that go wrong at the same lines say the same.
    places: dict[object, list[Difference]] = {}
    for own in calls:
        lines_of = tuple((item.python_line, item.cpp_line) for item in own if item.python_line)
        places.setdefault(lines_of or id(own), own)
    for number, differences in enumerate(list(places.values())[:_SHOWN_CALLS]):
        lines += [""] * bool(number) + call_rows(differences)
    lines += [row for cause in result.suspects for row in _cause_rows("suspect", cause)]
    if result.layers:
        lines += ["", _row("layers", layer_tree(result.layers))]
    if calls and result.samples > 1:
        more = "; --parity-json lists more of them" * (len(calls) > _SHOWN_CALLS)
        lines += [
            "",
            _row("in all", f"{result.differing_samples} of {result.samples} calls differ{more}"),
        ]
    if result.status != "absent" and result.source == "user":
        lines += [_row("not run", reason) for reason in result.inexpressible]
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


def _standing(result: Result) -> str:
    if result.status == "agree":
        return "agree but prove little" if result.caveats else "agree"
    if result.status == "skipped":
        return "skipped with nothing proven"
    return f"{result.status} as expected" if result.expected else result.status


def summary(results: Iterable[Result]) -> list[str]:
    results = list(results)
    counts = Counter(map(_standing, results))
    samples = sum(result.samples for result in results)
    totals = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    lines = [f"{totals}; {samples:,} call{'s' * (samples != 1)} ran on both sides"]
    lines += [ABOUT_THE_STAND_IN] * any(type_of(r.device) == STAND_IN for r in results)
    if asserts := sum((Counter(result.asserts) for result in results), Counter[str]()):
        sides = " and ".join(f"{count} in {side}" for side, count in sorted(asserts.items()))
        seconds = sum(result.restart_seconds for result in results)
        lines.append(f"device-side asserts: {sides}; their new workers cost {seconds:.1f} s")
    for result in results:
        if result.unexercised_options:
            lines.append(f"{result.api}: not exercised: {', '.join(result.unexercised_options)}")
        if result.status == "agree":
            notes = result.notes if result.source == "user" else result.caveats
            lines += [f"{result.id}: {note}" for note in notes]
        elif result.status == "skipped":
            lines.append(f"{result.id}: {result.message}")
    return lines


def assumption(run: Run) -> list[str]:
    if not run.assumed_torch:
        return []
    causes = {d.cause.id for result in run.cases for d in result.differences if d.cause}
    gone = [f"{r.api}: {note}" for r in run.cases for note in r.notes if note.startswith(GONE)]
    return [
        f"torch {run.torch} is newer than any that torch-parity knows, so the known differences of "
        f"{run.assumed_torch} were assumed. These showed: {', '.join(sorted(causes)) or 'none'}.",
        *dict.fromkeys(gone),
    ]
