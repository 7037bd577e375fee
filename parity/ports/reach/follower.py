"""Makes the calls that agree once more in the traced build, to see what they reach."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from subprocess import CalledProcessError

from parity.core.model.case import Case, Trial
from parity.core.model.errors import ParityError, WorkerLost, first_line
from parity.core.model.mismatch import Blame
from parity.core.model.notes import Aside, Hint, Note, Omission
from parity.core.model.observation import Outcome
from parity.core.model.reach import Comparison, Reached
from parity.engine.examination import Examination
from parity.engine.replay import Replayer, python_side
from parity.engine.sides.side import Follows
from parity.ports.checks.own_calls import OwnCalls
from parity.ports.locate.locator import construct
from parity.ports.reach.original_lines import OriginalLines
from parity.ports.reach.own_lines import Line, OwnLines
from parity.ports.reach.unreached import as_ranges, unreached_lines

# In blocks of code. A step counts too, for its way to C++ and back.
_MOST_WORK, _OF_A_STEP = 1 << 26, 1 << 10
_LONGEST_ERROR = 200
_GUARDS_A_STATEMENT = re.compile(r"\b(if|else|for|while|case|default)\b")


@dataclass(frozen=True)
class Visit:
    """What one trial has reached in the user's own files."""

    new_lines: Sequence[Line]  # of the blocks that no trial had run before
    comparisons: Sequence[Comparison]
    work: int


def asks_for_sizes(case: Case) -> bool:
    return bool(case.port and case.port.sized and "size" in (case.port.vary or ()))


class Reach:
    """As a check, it comes last, and names the lines that never ran."""

    name = None

    def __init__(self, calls: OwnCalls) -> None:
        self._calls = calls
        self._lines: OwnLines | None = None
        self._blocks: set[int] = set()
        self._work_left = _MOST_WORK
        self._has_started = False
        self._is_whole = True  # each call that agrees has been followed
        self._omission: Note | None = None
        self._own: Visit | None = None
        self._original = OriginalLines()

    def _stop(self, omission: Note | None) -> None:
        self._is_whole, self._omission = False, omission

    @contextmanager
    def _stopping_at_an_error(self) -> Iterator[None]:
        """The verdict comes from the ordinary build, whatever happens to this one."""
        try:
            yield
        except (ParityError, OSError, CalledProcessError) as error:
            self._stop(Omission.REACH_FAILED(error=first_line(str(error))[:_LONGEST_ERROR]))

    def _start(self, exam: Examination) -> None:
        case, calls, self._has_started = exam.case, self._calls, True
        probers = calls.steady(exam)
        backend, project = exam.backend, case.project
        # On another device than their own, kernels would all seem never to run.
        is_at_home = (backend.device != "cpu") == backend.runs_kernels
        is_slow = (project.libtorch or project.target) and not backend.runs_kernels
        if not (backend.traced and is_at_home and (probers or calls.trace)):
            self._stop(None)
        # Their second compile takes half a minute or more.
        elif is_slow and not asks_for_sizes(case):
            is_missed = case.port and case.port.sized and case.port.vary != frozenset()
            self._stop(Omission.REACH_NOT_ASKED() if is_missed else None)
        elif calls.has_large_weights or any(map(calls.is_large, probers)):
            self._stop(Omission.REACH_TOO_LARGE())
        else:
            for trial in case.trials():
                if isinstance(trial, Trial):
                    visit = self.follow(exam, trial)
                    self._own = self._own or visit

    def _run(self, exam: Examination, trial: Trial) -> Reached | None:
        """None once the work is spent. Python only makes its object, for the weights."""
        assert exam.backend.traced
        trial = replace(trial, probe=trial.probe and replace(trial.probe, threads=0))
        cpp = exam.backend.traced(exam.case, trial)
        assert isinstance(cpp, Follows)
        if not self._lines:
            self._lines = OwnLines(exam.case, cpp.start_following())
        python = python_side(exam.case, trial, exam.backend.device)
        with closing(python), closing(cpp):
            construct(exam.case, python, cpp)
            for index in range(len(trial.steps)):
                self._work_left -= _OF_A_STEP
                if isinstance(lost := cpp.step(index, python.arguments(index)), WorkerLost):
                    raise lost
                is_power_of_two = not index & (index - 1)
                is_long = trial.steps[1:] and is_power_of_two and not trial.is_sweep
                if self._work_left < (cpp.work_so_far() if is_long else 0):
                    return None
        return cpp.reached()

    def _follow_original(self, exam: Examination, trial: Trial) -> None:
        """Runs it once more, but only as long as some of its lines have not run."""
        if self._original.has_watched and not self._original.unreached():
            return
        replay = Replayer(exam.case, trial, exam.backend.device)
        for _ in replay(range(len(trial.steps)), self._original.watching):
            pass

    def follow(self, exam: Examination, trial: Trial) -> Visit | None:
        """None if the case is not followed, or no longer."""
        if not self._has_started:
            self._start(exam)
        if not self._is_whole:
            return None
        with self._stopping_at_an_error():
            reached = self._run(exam, trial) if self._work_left > 0 else None
            if not (reached and self._lines) or reached.work < 0:
                self._stop(Omission.REACH_TOO_LARGE())
                return None
            self._work_left -= reached.work
            self._follow_original(exam, trial)
            own = self._lines.at([*reached.blocks, *(c.address for c in reached.comparisons)])
            new = [block for block in reached.blocks if block in own and block not in self._blocks]
            self._blocks.update(new)
            comparisons = [each for each in reached.comparisons if each.address in own]
            return Visit([own[block] for block in new], comparisons, reached.work)
        return None

    def of_own_call(self, exam: Examination) -> Visit | None:
        if not self._has_started:
            self._start(exam)
        return self._own

    def explain(self, exam: Examination, trial: Trial, failure: Outcome) -> None:
        """Names the first line with code that only the failing trial runs."""
        if failure.has_hazard or not (failure.mismatches and self.of_own_call(exam)):
            return
        known = set(self._blocks)
        visit = self.follow(exam, trial)
        self._blocks = known
        if visit and visit.new_lines:
            line, first = visit.new_lines[0], failure.mismatches[0]
            blame = first.blame or Blame("", "")
            # One arm of `a ? b : c` may only choose a value that later lines get wrong.
            has_run_in_part = self._lines and line in self._lines.at(known).values()
            text = linecache.getline(str(line.file), line.number)
            is_new = not has_run_in_part or _GUARDS_A_STATEMENT.search(text)
            failure.findings.describe(
                first,
                Hint.ONLY_HERE(line=f"{line.file.name}:{line.number}"),
                blame=replace(blame, cpp_line=blame.cpp_line or (str(line) if is_new else "")),
            )

    def run(self, exam: Examination) -> None:
        if exam.tally.has_faults:  # so some calls were never made
            return
        if self.of_own_call(exam) and self._lines:
            if self._is_whole and (of_original := self._original.unreached()):
                exam.tally.note(Aside.UNREACHED_IN_ORIGINAL(ranges=as_ranges(of_original)))
            with self._stopping_at_an_error():
                lines = unreached_lines(self._lines, self._blocks)
                if not lines:  # so the calls that were not followed could add nothing
                    return
                if self._is_whole:
                    exam.tally.add_unreached(tuple(map(str, lines)), as_ranges(lines))
        if self._omission:
            exam.tally.note(self._omission)
