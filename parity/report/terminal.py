"""A result as a person reads it: what differs, where, by how much, and what to do next."""

import json
import linecache
import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path

from parity.core.model.devices import ABOUT_THE_STAND_IN, STAND_IN, type_of
from parity.core.model.errors import first_line
from parity.core.model.result import GONE, Cause, Difference, Result, Run
from parity.report.layer_tree import layer_tree
from parity.report.sentences import counted

_SHOWN_CALLS, _SHOWN_ALIKE, _LONGEST_LINE = 5, 4, 120
_SHOWN_POINTS = 7
# Gives the workaround of a known difference, or nothing.
Workaround = Callable[[Cause], str]
_HEADLINES = {
    "agree": "agrees",
    "differ": "differs",
    "crash": "crashes in {side}",
    "timeout": "times out in {side}",
    "build_error": "does not build",
    "absent": "cannot be said in C++",
    "unproven": "is unproven",
    "error": "could not be checked",
}


def _row(label: str, text: str) -> str:
    first, _, rest = text.partition("\n")
    return f"  {label:<10}  {first}" + ("\n" + textwrap.indent(rest, " " * 14) if rest else "")


def _quoted(place: str) -> str:
    file, _, number = place.rpartition(":")
    if not (file and number.isdecimal()):  # the label of a tap
        return place
    path = Path(file)
    short = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path.name
    return (
        f"{short}:{number}   {linecache.getline(file, int(number)).strip()[:_LONGEST_LINE]}".strip()
    )


def _located_rows(item: Difference) -> list[str]:
    lines = {"in Python": item.python_line, "in C++": item.cpp_line, "and in": item.other_cpp_line}
    rows = [_row(side, _quoted(place)) for side, place in lines.items() if place]
    if found := item.diagnosis:
        doubt = "" if found.proven else " That fits here, but it is not proven for the whole case."
        rows.append(_row("cause", found.text + doubt))
    return rows


def _cause_rows(label: str, cause: Cause, workaround: Workaround) -> Iterator[str]:
    yield _row(label, f"{cause.id}: {cause.text}")
    if text := workaround(cause):
        yield _row("workaround", text)


def _difference_rows(differences: list[Difference]) -> Iterator[str]:
    """Values of one kind, such as the items of a list, may differ by the thousand."""
    kinds: dict[object, list[Difference]] = defaultdict(list)
    for item in differences:
        is_named = item.aspect in ("param_grad", "names", "init", "state")
        place = "" if is_named else re.sub(r"\d+", "", item.where)
        kinds[item.aspect, item.python_line, place].append(item)
    for alike in kinds.values():
        for item in alike[:_SHOWN_ALIKE]:
            label = (
                "stopped" if item.is_fatal else "kernel" if item.fact == "hazard" else item.aspect
            )
            yield _row(label, f"{item.where}: {item.detail}" if item.where else item.detail)
            yield from _located_rows(item)
        if len(alike) > _SHOWN_ALIKE:
            yield _row(alike[0].aspect, f"and {len(alike) - _SHOWN_ALIKE:,} more")


def _curve_rows(first: Difference) -> Iterator[str]:
    for side, curve in zip(("Python", "C++"), first.curves, strict=False):
        stride = math.ceil(len(curve) / _SHOWN_POINTS)
        points = "".join(f"{'-' if n is None else f'{n:.5g}':>11}" for n in curve[::stride])
        yield _row(f"{side} run", f"{points}   (one call in {stride})")


def call_rows(differences: list[Difference], workaround: Workaround = lambda _: "") -> list[str]:
    """The rows for the differences of one call."""
    first, rows = differences[0], []
    if first.call:
        mode = f"   in {first.mode} mode" if first.is_of_module and first.mode != "as_built" else ""
        rows += [_row("Python", first.call + mode), _row("C++", first.cpp_call)]
    if first.variation:
        rows.append(_row("varied", first.variation))
    if first.variation and first.case:
        rows.append(_row("input", first.case))
    rows += _difference_rows(differences)
    if first.where.startswith("calls["):
        rows += _curve_rows(first)
    for cause in dict.fromkeys(item.cause for item in differences if item.cause):
        rows += _cause_rows("known", cause, workaround)
    return rows


def _by_call(differences: list[Difference]) -> list[list[Difference]]:
    distinct = dict.fromkeys(differences)
    groups = groupby(distinct, lambda item: (item.call, item.mode, item.variation, item.check))
    return [list(group) for _, group in groups]


def _one_of_each_place(calls: list[list[Difference]]) -> list[list[Difference]]:
    """Calls of one check that go wrong at the same lines say the same."""
    places: dict[object, list[Difference]] = {}
    for own in calls:
        lines = tuple(
            (item.python_line, item.cpp_line)
            for item in own
            if item.python_line or item.fact == "hazard"
        )
        places.setdefault((own[0].check, lines) if lines else id(own), own)
    return list(places.values())


def _waiver_row(result: Result) -> str:
    names = sorted({*result.waivable, *result.waived})
    value = json.dumps(names[0] if len(names) == 1 else names)
    return _row("to waive", f"if this is as you want it, give the case allow={value}")


def describe(
    result: Result,
    *,
    declared_at: str,
    rerun: str,
    reason: str = "",
    workaround: Workaround = lambda _: "",
) -> str:
    # In the bundled suite, what is already known would bury what is new.
    shown = [item for item in result.differences if result.source == "user" or not item.cause]
    dtypes = dict.fromkeys(item.dtype for item in shown if item.dtype)
    side = next((item.side for item in result.differences if item.is_fatal), "") or "C++"
    headline = _HEADLINES[result.status].format(side=side)
    lines = [", ".join([f"{result.api} {headline} on {result.device}", *dtypes])]
    calls = _by_call(shown)
    for number, differences in enumerate(_one_of_each_place(calls)[:_SHOWN_CALLS]):
        if number:
            lines.append("")
        lines += call_rows(differences, workaround)
    for cause in result.suspects:
        lines += _cause_rows("suspect", cause, workaround)
    if result.layers:
        lines += ["", _row("layers", layer_tree(result.layers))]
    if calls and result.samples > 1:
        count = f"{result.differing_samples} of {result.samples} calls differ"
        if len(calls) > _SHOWN_CALLS:
            count += "; --parity-json lists more of them"
        lines += ["", _row("in all", count)]
    if result.status != "absent" and result.source == "user":
        lines += [_row("not run", reason) for reason in result.inexpressible]
    if result.message and result.status != "unproven":  # whose message is its caveats
        label = "compiler" if result.status == "build_error" else "cause"
        lines.append(_row(label, result.message))
    if reason:
        lines.append(_row("expected", reason))
    lines += [_row("unproven" if n in result.caveats else "note", n) for n in result.notes]
    if result.waivable:
        lines.append(_waiver_row(result))
    lines += [_row("declared", f"{result.id} at {declared_at}"), _row("rerun", rerun)]
    return "\n".join(lines)


def _standing(result: Result) -> str:
    if result.status == "agree":
        return "agree but prove little" if result.caveats else "agree"
    if result.status == "unproven":
        return "unproven but allowed" if result.expected else "unproven"
    return f"{result.status} as expected" if result.expected else result.status


def _lines_of_a_pass(result: Result) -> Iterator[str]:
    for item in result.excused:
        if item.excuse == "allow":
            varied = f"with {item.variation}, " if item.variation else ""
            yield f"waived {item.check}: {varied}{first_line(item.detail)}"
    yield from result.notes if result.source == "user" else result.caveats


def summary(results: Iterable[Result]) -> list[str]:
    results = list(results)
    counts = Counter(map(_standing, results))
    samples = sum(result.samples for result in results)
    totals = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    lines = [f"{totals}; {counted(samples, 'call')} ran on both sides"]
    if waived := sum((Counter(result.waived) for result in results), Counter[str]()):
        kinds = ", ".join(f"{count} {name}" for name, count in sorted(waived.items()))
        lines.append(f"{counted(waived.total(), 'finding')} waived by `allow`: {kinds}")
    if any(type_of(result.device) == STAND_IN for result in results):
        lines.append(ABOUT_THE_STAND_IN)
    if asserts := sum((Counter(result.asserts) for result in results), Counter[str]()):
        sides = " and ".join(f"{count} in {side}" for side, count in sorted(asserts.items()))
        seconds = sum(result.restart_seconds for result in results)
        lines.append(f"device-side asserts: {sides}; their new workers cost {seconds:.1f} s")
    for result in results:
        if result.unexercised_options:
            lines.append(f"{result.api}: not exercised: {', '.join(result.unexercised_options)}")
        if result.status == "agree" or (result.status == "unproven" and result.expected):
            lines += [f"{result.id}: {line}" for line in _lines_of_a_pass(result)]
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
