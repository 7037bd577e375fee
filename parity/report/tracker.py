"""Judges each API from results. A row changes only on complete evidence."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from parity.model.errors import CannotJudge
from parity.model.result import FAILURES, Result, Run, latest_results
from parity.report.tracker_file import Note, Row, Tracker, escape

_MAKES_NO = {"silent", "unexplained", "crash", "refusal", "by_design", "absent", "unchecked"}
_UNPROVEN = Note("unchecked", "No sample proved anything.")
_PARTIAL = Note("partial", "Not all cases ran, so a whole run may yet find a difference.")
_BUNDLED = ("dicts", "derived")
_NO_CAUSE_YET = "See "


@dataclass(frozen=True)
class Update:
    tracker: Tracker
    unjudged: tuple[str, ...]  # APIs that kept their old row, or still have none
    broken: tuple[str, ...]  # cases that did not build or run
    is_whole: bool  # every case of the bundled suite ran, on each device


def _section(api: str) -> str:
    if api.startswith("F::"):
        return "torch::nn::functional"
    if re.fullmatch(r"torch::optim::.*(LR|Scheduler|Restarts)", api):
        return "torch::optim schedulers"
    return api.rpartition("::")[0] if api.startswith("torch::") else "other"


def _sentence(text: str) -> str:
    return escape(text[:1].upper() + text[1:].rstrip(".") + ".")


def _notes(results: Sequence[Result]) -> set[Note]:
    notes = set()
    for result in results:
        if result.status == "absent" and result.source == "derived":
            notes.add(Note("absent", "C++ has no such API."))
        elif result.status == "skipped":
            notes.add(Note("unchecked", _sentence(result.message)))
        elif result.status in FAILURES and not result.differences:
            notes.add(Note("unexplained", f"{_NO_CAUSE_YET}{escape(result.id)}."))
        for item in result.differences:
            if item.cause is None:
                kind = (
                    "missing_check" if item.python_raises and not item.is_fatal else "unexplained"
                )
                notes.add(Note(kind, f"{_NO_CAUSE_YET}{escape(result.id)}."))
            elif item.cause.kind == "crash" and item.python_raises:
                notes.add(Note("crash_on_bad_input", escape(item.cause.text)))
            elif item.cause.kind != "faulty_case":
                notes.add(Note(item.cause.kind, escape(item.cause.text)))

    proven_on = {r.device for r in results if r.proving_samples and not _is_faulty_case(r)}
    if proven_on != {result.device for result in results} and _says_yes(notes):
        notes.add(_UNPROVEN)
    return notes


def _is_faulty_case(result: Result) -> bool:
    return any(item.cause and item.cause.kind == "faulty_case" for item in result.differences)


def _says_yes(notes: set[Note]) -> bool:
    return not any(note.kind in _MAKES_NO for note in notes)


def _is_survey(results: Iterable[Result]) -> bool:
    return any(result.source == "derived" for result in results)


def _is_complete(results: Sequence[Result], devices: Sequence[str], old_notes: set[Note]) -> bool:
    """Whether every case that could make this row No has run."""
    counts = Counter(result.device for result in results)
    if any(counts[result.device] < result.api_cases for result in results):
        return False
    surveyed_on = {result.device for result in results if result.source == "derived"}
    if surveyed_on:
        return surveyed_on == set(devices)
    # A user's own cases may overrule what such cases found, but not what the bundled suite did.
    is_users_row = all(note.text.startswith(_NO_CAUSE_YET) for note in old_notes - {_PARTIAL})
    return is_users_row and all(result.source == "user" for result in results)


def _platform(runs: Sequence[Run]) -> tuple[str, tuple[str, ...]]:
    versions = sorted({run.torch.partition("+")[0] for run in runs})
    if len(versions) > 1:
        raise CannotJudge(f"The results are of several torch versions: {', '.join(versions)}.")
    if not any(run.cases for run in runs):
        raise CannotJudge("The results hold no cases.")
    if broken := [check.id for run in runs for check in run.self_checks if not check.expected]:
        raise CannotJudge(f"The results cannot be trusted: the self-check {broken[0]} failed.")
    return versions[0], tuple(sorted({case.device for run in runs for case in run.cases}))


def is_other_platform(old: Tracker, new: Tracker) -> bool:
    return bool(old.torch) and (old.torch, old.devices) != (new.torch, new.devices)


def _is_whole_on(device: str, runs: Sequence[Run], latest: Sequence[Result]) -> bool:
    """Whether every bundled case has a result. A run counts what it collects on all its devices."""
    bundled = [result for result in latest if result.source in _BUNDLED]
    counts = []
    for run in runs:
        if device in (own := {result.device for result in run.cases if result.source in _BUNDLED}):
            counts.append(sum(result.device in own for result in bundled) >= run.collected > 0)
    return _is_survey(bundled) and bool(counts) and all(counts)


def update_tracker(old: Tracker, runs: Sequence[Run]) -> Update:
    torch, devices = _platform(runs)
    latest = latest_results(runs)
    by_api = defaultdict(list)
    for result in latest:
        is_torch = result.api.startswith(("F::", "torch::"))
        by_api[result.api if is_torch else escape(result.api)].append(result)
    broken = [result.id for result in latest if result.is_unusable]

    new = Tracker(torch, devices, dict(old.rows), dict(old.notes))
    judged = set()
    for api, results in by_api.items():
        if any(result.is_unusable for result in results):
            continue
        is_complete = _is_complete(results, devices, old.notes.get(api, set()))
        if not is_complete and (api in old.rows or len(devices) > 1):
            continue
        notes = _notes(results) | (set() if is_complete else {_PARTIAL})
        if _UNPROVEN in notes and not _is_survey(results):
            continue
        new.rows[api] = Row(_section(api), _says_yes(notes), api in old.rows and old.rows[api].doc)
        new.notes[api] = notes
        judged.add(api)

    is_whole = all(_is_whole_on(device, runs, latest) for device in devices)
    if is_whole and not broken:
        # The whole suite ran, so a row without a result is of an API that no longer exists.
        new.rows = {
            api: row for api, row in new.rows.items() if api in by_api or row.section == "other"
        }
    return Update(new, tuple(sorted({*new.rows, *by_api} - judged)), tuple(broken), is_whole)
