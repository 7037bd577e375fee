"""The result of a case that did not run to its end."""

from __future__ import annotations

import re
import traceback
from dataclasses import replace
from pathlib import Path

from parity.core.model.errors import ParityError, WorkerLost, how_it_ended
from parity.core.model.mismatch import Mismatch
from parity.core.model.result import Result
from parity.core.system.forks import Death
from parity.judge.verdict import Grounds, verdict
from parity.report.differences import difference_of

_OURS = str(Path(__file__).parents[1])
_SHOWN_FRAMES = 4


def stopped_by(error: Exception, blank: Result) -> Result:
    result = replace(blank, status=verdict(Grounds(stopped_by=error)))
    if isinstance(error, WorkerLost):
        return replace(result, differences=(difference_of(Mismatch("output", "", error)),))
    if isinstance(error, ParityError):
        return replace(result, message=str(error))
    frames = traceback.format_tb(error.__traceback__)[-2:]
    return replace(result, message=f"{type(error).__name__}: {error}\n{''.join(frames)}".rstrip())


def python_lost(death: Death, seconds: float) -> WorkerLost:
    """With the innermost frames of the original, if a signal ended it."""
    how = how_it_ended(death.status)
    if death.timed_out:
        how = f"did not finish a call in {seconds:g} s (--parity-timeout)"
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', death.stack.partition(f'"{_OURS}/')[0])
    places = [f"in {name}, at {file}:{line}" for file, line, name in frames[:_SHOWN_FRAMES]]
    return WorkerLost("\n".join([how, *places]), "Python", death.timed_out)
