"""Decides whether a case that has been checked can be recorded, and with which calls."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from parity.build.codegen.sources import files_named_by, text_of
from parity.core.model.case import Case, Trial
from parity.core.model.declarations import Declaration
from parity.core.model.errors import ParityError
from parity.core.model.result import FAILURES, Result
from parity.engine.examination import Examination
from parity.engine.sides.worker import Worker
from parity.ports.checks.prober import Probed, Prober
from parity.ports.checks.trying import smallest
from parity.ports.record.assembly import file_name_of, leave
from parity.ports.record.cmake_project import Recorded
from parity.ports.record.recorder import NotRecordable, Recorder
from parity.ports.vary.variation import Variation, tensors_of

_NEEDS_PYTHON = re.compile(r'#\s*include\s*[<"](torch/extension\.h|Python\.h|pybind11/)')
_NOT = "not recorded: "
_REASONS = {
    "absent": "C++ cannot take its calls",
    "build_error": "it does not build",
    "error": "the case is faulty",
}
_LARGEST_SHRUNK = 1 << 23  # bytes of inputs


@dataclass(frozen=True)
class Wish:
    folder: Path  # of the staging
    is_reproducer: bool = False  # which has only a call that differs


def _obstacle(case: Case, result: Result) -> str:
    project = case.project
    if case.checks.normalize:
        return "its `normalize` needs Python"
    if _NEEDS_PYTHON.search(project.inline_source + text_of(project.files, project)):
        return "its C++ includes Python's headers"
    return _REASONS.get(result.status, "")


def _smallest_wrong_call(exam: Examination) -> Trial:
    assert exam.tally.leads.first_wrong
    prober = Prober(exam, *exam.tally.leads.first_wrong)
    if not 0 < sum(tensor.nbytes for tensor in tensors_of(prober.call)) < _LARGEST_SHRUNK:
        return prober.trial
    alone = Probed(prober.trial, [exam.tally.leads.first_wrong[1]])
    return smallest(prober, Variation(""), alone)[1].trial


def _trials(wish: Wish, exam: Examination) -> list[Trial]:
    tally = exam.tally
    if not wish.is_reproducer:
        return [
            *(trial for trial in exam.case.trials() if isinstance(trial, Trial)),
            *tally.leads.derived,
        ]
    if tally.leads.first_wrong and not tally.leads.derived:
        return [_smallest_wrong_call(exam)]
    if not tally.leads.first_differing:
        raise NotRecordable("it shows no difference")
    return tally.leads.derived[-1:] or [tally.leads.first_differing]


def record(
    wish: Wish,
    declared: Declaration,
    worker: Worker,
    is_expected_to_differ: bool,
    result: Result,
    exam: Examination,
) -> Result:
    """Leaves a case that has been checked in the staging, and says in its result how that went."""
    case = exam.case
    recorder = Recorder(case, worker)
    test = f"{result.test.partition('::')[0]}::{declared.name}"
    try:
        if obstacle := _obstacle(case, result):
            raise NotRecordable(obstacle)
        if is_expected_to_differ and not wish.is_reproducer:
            raise NotRecordable("it is expected to differ")
        recorder.record(_trials(wish, exam))
        if result.status in FAILURES and not recorder.differs:
            raise NotRecordable("a replay would not see its difference")
        recorder.save(wish.folder / file_name_of(test), declared.name, declared.devices)
    except ParityError as error:
        return replace(result, recording=f"{_NOT}{error}")
    project = replace(case.project, is_sanitized=False)
    folder = case.port.folder if case.port else None
    entries, files = (case.entry, *case.helpers), (*case.own_files, *files_named_by(case))
    leave(wish.folder, Recorded(test, file_name_of(test), project, entries, folder, files))
    if recorder.left_out:
        return replace(result, recording=f"recorded without {', '.join(recorder.left_out)}")
    return replace(result, recording="recorded")


def explained(result: Result) -> Result:
    """Says why a case was not recorded, if it did not come as far as `record`."""
    reason = _REASONS.get(result.status, "it is a Python callable, or did not run to its end")
    return replace(result, recording=result.recording or _NOT + reason)
