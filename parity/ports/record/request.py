"""Decides whether a case that has been checked can be recorded, and with which calls."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from parity.build.codegen.sources import files_named_by, text_of
from parity.core.model.case import Case, Trial
from parity.core.model.errors import ParityError
from parity.core.model.result import Result
from parity.engine.sides.cpp import backend_on
from parity.engine.sides.worker import Worker
from parity.engine.tally import Tally
from parity.libtorch.expectations import Expectation
from parity.ports.checks.second_look import SecondLook
from parity.ports.record.assembly import file_name_of, leave
from parity.ports.record.cmake_project import Recorded
from parity.ports.record.recorder import NotRecordable, Recorder

_NEEDS_PYTHON = re.compile(r'#\s*include\s*[<"](torch/extension\.h|Python\.h|pybind11/)')
_NOT = "not recorded: "
_REASONS = {
    "skipped": "the two sides drew other random numbers",
    "absent": "C++ cannot take its calls",
    "build_error": "it does not build",
    "error": "the case is faulty",
}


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


def _trials(wish: Wish, case: Case, worker: Worker, tally: Tally) -> list[Trial]:
    if not wish.is_reproducer:
        return [*(trial for trial in case.trials() if isinstance(trial, Trial)), *tally.derived]
    if tally.first_wrong and not tally.derived:
        return [SecondLook(case, backend_on(worker), tally, 0).smallest(*tally.first_wrong)]
    if not tally.first_differing:
        raise NotRecordable("it shows no difference")
    return tally.derived[-1:] or [tally.first_differing]


def record(
    wish: Wish,
    expectation: Expectation,
    case: Case,
    worker: Worker,
    reads: Sequence[Path],
    result: Result,
    tally: Tally,
) -> Result:
    """`reads` has the user's own files that its build has read."""
    declared, recorder = expectation.declared, Recorder(case, worker)
    test = f"{result.test.partition('::')[0]}::{declared.name}"
    try:
        if obstacle := _obstacle(case, result):
            raise NotRecordable(obstacle)
        if expectation.verdict(result).outcome == "xfail" and not wish.is_reproducer:
            raise NotRecordable("it is expected to differ")
        recorder.record(_trials(wish, case, worker, tally))
        if result.status != "agree" and not recorder.differs:
            raise NotRecordable("a replay would not see its difference")
        recorder.save(wish.folder / file_name_of(test), declared.name, declared.devices)
    except ParityError as error:
        return replace(result, recording=f"{_NOT}{error}")
    project, folder = (
        replace(case.project, is_sanitized=False),
        case.port.folder if case.port else None,
    )
    entries, files = (case.entry, *case.helpers), (*reads, *files_named_by(case))
    leave(wish.folder, Recorded(test, file_name_of(test), project, entries, folder, files))
    left_out = f" without {', '.join(recorder.left_out)}" * bool(recorder.left_out)
    return replace(result, recording=f"recorded{left_out}")


def explained(result: Result) -> Result:
    """For a case that may not have come as far as `record`."""
    reason = _REASONS.get(result.status, "it is a Python callable, or did not run to its end")
    return replace(result, recording=result.recording or _NOT + reason)
