"""Judges each API from results. A row changes only on complete evidence."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from parity.core.model.errors import CannotJudge
from parity.core.model.result import FAILURES, Cause, Result, Run, latest_results
from parity.libtorch.tracker_file import Column, Row, Tracker, TrackerNote, escape

_MAKES_NO = {"silent", "unexplained", "crash", "refusal", "by_design", "absent", "unchecked"}
_UNPROVEN = TrackerNote("unchecked", "No sample proved anything.")
_PARTIAL = TrackerNote("partial", "Not all cases ran, so a whole run may yet find a difference.")
_BUNDLED = ("dicts", "derived")
_NO_CAUSE_YET = "See "


@dataclass(frozen=True)
class Update:
    tracker: Tracker
    unjudged: tuple[str, ...]  # APIs that kept their old row, or still have none
    broken: tuple[str, ...]  # cases that did not build or run
    devices: tuple[str, ...]  # that the results are of
    is_whole: bool  # every case of the bundled suite ran, on each device


def _section(api: str) -> str:
    if api.startswith("F::"):
        return "torch::nn::functional"
    if re.fullmatch(r"torch::optim::.*(LR|Scheduler|Restarts)", api):
        return "torch::optim schedulers"
    return api.rpartition("::")[0] if api.startswith("torch::") else "other"


def _sentence(text: str) -> str:
    return escape(text[:1].upper() + text[1:].rstrip(".") + ".")


def _note_of(kind: str, cause: Cause) -> TrackerNote:
    """Gives the id only of a cause with a severity, which is one that `explain` can show."""
    if not cause.severity:
        return TrackerNote(kind, escape(cause.text))
    return TrackerNote(kind, f"**{escape(cause.id)}**: {escape(cause.text)}", cause.severity)


def _notes(results: Sequence[Result]) -> set[TrackerNote]:
    """Lists what the results of one API on one device have against it."""
    notes = set()
    for result in results:
        see_the_case = f"{_NO_CAUSE_YET}{escape(result.id)}."
        if result.status == "absent" and result.source == "derived":
            notes.add(TrackerNote("absent", "C++ has no such API."))
        elif result.status in ("unproven", "skipped"):
            notes.add(TrackerNote("unchecked", _sentence(result.message)))
        elif result.status in FAILURES and not result.differences:
            notes.add(TrackerNote("unexplained", see_the_case))
        for item in result.differences:
            if item.cause is None:
                is_lenient = item.python_raises and not item.is_fatal
                notes.add(
                    TrackerNote("missing_check" if is_lenient else "unexplained", see_the_case)
                )
            elif item.cause.kind == "crash" and item.python_raises:
                notes.add(_note_of("crash_on_bad_input", item.cause))
            elif item.cause.kind != "faulty_case":
                notes.add(_note_of(item.cause.kind, item.cause))

    is_proven = any(result.proving_samples and not _is_faulty_case(result) for result in results)
    if not is_proven and _says_yes(notes):
        notes.add(_UNPROVEN)
    return notes


def _is_faulty_case(result: Result) -> bool:
    return any(item.cause and item.cause.kind == "faulty_case" for item in result.differences)


def _says_yes(notes: set[TrackerNote]) -> bool:
    return not any(note.kind in _MAKES_NO for note in notes)


def _is_survey(results: Iterable[Result]) -> bool:
    return any(result.source == "derived" for result in results)


def _is_complete(
    results: Sequence[Result], devices: Sequence[str], old_notes: set[TrackerNote]
) -> bool:
    """Says whether every case that could make this row No has run."""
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
    return bool(old.columns) and old.platform != new.platform


def _is_whole_on(device: str, runs: Sequence[Run], latest: Sequence[Result]) -> bool:
    """Says whether every bundled case has a result.

    A run counts what it collects on all of its devices.
    """
    bundled = [result for result in latest if result.source in _BUNDLED]
    counts = []
    for run in runs:
        if device in (own := {result.device for result in run.cases if result.source in _BUNDLED}):
            counts.append(sum(result.device in own for result in bundled) >= run.collected > 0)
    return _is_survey(bundled) and bool(counts) and all(counts)


def _with_columns_for(old: Tracker, torch: str, devices: Sequence[str], merges: bool) -> Tracker:
    columns = deepcopy(old.columns)
    own = {device: replace(columns.get(device, Column()), torch=torch) for device in devices}
    return Tracker(dict(old.rows), columns | own if merges else own)


def _drop_rows(tracker: Tracker, devices: Sequence[str], found: Collection[str]) -> None:
    """Drops the rows that a whole run has no result for, since this torch lacks their APIs."""
    for api in [api for api, row in tracker.rows.items() if row.section != "other"]:
        if api not in found:
            for device in devices:
                tracker.columns[device].forget(api)
        if not any(api in column.answers for column in tracker.columns.values()):
            del tracker.rows[api]


def update_tracker(old: Tracker, runs: Sequence[Run], merges: bool = False) -> Update:
    """Judges the APIs that `runs` cover.

    `merges` keeps the columns of the devices that they leave out.
    """
    torch, devices = _platform(runs)
    latest = latest_results(runs)
    by_api = defaultdict(list)
    for result in latest:
        is_torch = result.api.startswith(("F::", "torch::"))
        by_api[result.api if is_torch else escape(result.api)].append(result)
    broken = [result.id for result in latest if result.is_unusable]

    new, judged = _with_columns_for(old, torch, devices, merges), set()
    for api, results in by_api.items():
        if any(result.is_unusable for result in results):
            continue
        is_complete = _is_complete(results, devices, old.notes_of(api))
        if not is_complete and (api in old.rows or len(new.columns) > 1):
            continue
        notes = {}
        for device in devices:
            if own := [result for result in results if result.device == device]:
                notes[device] = _notes(own) if is_complete else _notes(own) | {_PARTIAL}
        if any(_UNPROVEN in own for own in notes.values()) and not _is_survey(results):
            continue
        for device in devices:
            column = new.columns[device]
            column.forget(api)
            if device in notes:
                column.answers[api] = _says_yes(notes[device])
                if notes[device]:
                    column.notes[api] = notes[device]
        says_yes = all(column.answers.get(api, True) for column in new.columns.values())
        new.rows[api] = Row(_section(api), says_yes, api in old.rows and old.rows[api].doc)
        judged.add(api)

    is_whole = all(_is_whole_on(device, runs, latest) for device in devices)
    elsewhere: set[str] = set()  # APIs that other devices have judged
    if is_whole:
        for device in new.columns.keys() - devices:
            elsewhere.update(new.columns[device].answers)
    if is_whole and not broken:
        _drop_rows(new, devices, by_api)
    unjudged = {*(new.rows.keys() - elsewhere), *by_api} - judged
    return Update(new, tuple(sorted(unjudged)), tuple(broken), devices, is_whole)
