"""Runs the steps of a port again, recorded on both sides, to find where it goes wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import torch

from parity.core.model.case import Case, Trial
from parity.core.model.errors import CaseError, ParityError, WorkerLost, first_line
from parity.core.model.mismatch import Mismatch
from parity.core.model.notes import Aside, Hint
from parity.core.model.observation import CONSTRUCTION, Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.engine.replay import python_side
from parity.engine.sides.giving import giving_weights
from parity.engine.sides.link import WeightLink
from parity.engine.sides.original import Original
from parity.engine.sides.python import PythonSide
from parity.engine.sides.side import Backend, HoldsWeights, Records, Side
from parity.engine.sides.training import read_training
from parity.engine.trial import TrialRun
from parity.judge.doubt import Doubts, plainly
from parity.judge.forms import match_forms
from parity.ports.locate.backward import blame_backward, blame_gradient
from parity.ports.locate.blame import blame, is_of_result, standings
from parity.ports.locate.causes import RecordedSteps, causes_in
from parity.ports.locate.changes import Changed
from parity.ports.locate.follow import Follower
from parity.ports.locate.lengths import hint_at_lacking_items
from parity.ports.locate.loader import explain_loading
from parity.ports.locate.outliers import report_layers
from parity.ports.locate.own_backward import wrong_gradient
from parity.ports.locate.precisions import bound_by_local_errors
from parity.ports.locate.relations import relation
from parity.ports.locate.results import Pair, nodes_of, pairs_of
from parity.ports.locate.stored_stream import stream_of
from parity.ports.locate.stream import Stream, distance
from parity.ports.locate.tape import Node, Tape, TooLong
from parity.ports.locate.training import partings
from parity.ports.locate.unseen import is_unseen

MOST_CALLS = 5  # of a function, or of a module in one mode
_MOST_OF_A_TRACE, _MOST_TRACED = 64, 512  # calls, in the ordinary and in the traced build
_MOST_PARTINGS = 3
_SECONDS_OF_SEARCH, _SECONDS_AMONG_STORES = 20, 15
_HINTED_BYTES, _MOST_HINTS, _LONGEST_ERROR = 1 << 26, 50, 200
WIDE = 5e-4  # a budget, as a share of a value, that only 16 bits need


class NotRepeated(ParityError):
    """A second run gives other results, so it would show a difference that the case lacks."""


def _has(is_wanted: Callable[[Mismatch], bool], outcome: Outcome) -> bool:
    return any(map(is_wanted, outcome.mismatches))


def _is_of_gradient(mismatch: Mismatch) -> bool:
    return mismatch.is_of_gradient and bool(mismatch.where)


def _results(seen: Observation, is_normalized: bool) -> list[Snapshot]:
    output = seen.raw_output if is_normalized else seen.output
    return [*leaves_in(output, Snapshot), *seen.arguments]


def construct(case: Case, python: PythonSide, cpp: Side) -> WeightLink | None:
    """Raises CaseError if the port cannot be built a second time."""
    if not (isinstance(python, Original) and isinstance(cpp, HoldsWeights)):
        return None
    python.construct()
    with giving_weights(case, python.subject, cpp):
        built = cpp.construct()
    if isinstance(built, WorkerLost):
        raise built
    if built.raised:
        raise CaseError("The port's object could be made only once.")
    return WeightLink(case, python, cpp, built.runtime)


def _record(
    case: Case, trial: Trial, backend: Backend, cpp: Side, doubts: Doubts, steps: Sequence[int]
) -> RecordedSteps:
    assert isinstance(cpp, Records)
    wrong = frozenset(n for n in steps if n in doubts and _has(is_of_result, doubts[n]))
    backward = not wrong and any(_has(_is_of_gradient, doubts[n]) for n in steps if n in doubts)
    # The check of 16-bit layers is part of the verdict, so only what explains one has limits.
    explains = backward or bool(wrong)
    tape = Tape(backend.device, explains, is_limited=explains, declared=case.checks.precision)
    streams, results = dict[int, Stream](), dict[Node, torch.Tensor | None]()
    pairs: dict[int, Sequence[Pair]] = {}
    values = partial(_results, is_normalized=bool(case.checks.normalize))
    python: PythonSide = python_side(
        case,
        replace(trial, altered=None),
        backend.device,
        lambda index: tape.watching(index, python.subject) if index in steps else plainly(index),
    )
    with closing(python), closing(cpp), closing(tape):
        construct(case, python, cpp)
        for index in range(steps[-1] + 1):
            arguments, start = python.arguments(index), len(tape.nodes)
            ours = python.step(
                index, arguments, doubts[index].cpp if index in doubts else None, backward
            )
            if tape.limit_met:
                raise tape.limit_met
            if index not in steps:  # which only keeps the state right
                if isinstance(lost := cpp.step(index, arguments), WorkerLost):
                    raise lost
                continue
            nodes = tape.nodes[start:]
            # A table or a cache is first seen when it is read.
            read = {given for node in nodes for given in (node, *node.inputs)}
            has_gradients = backward or index in tape.differentiated
            sizes = {node.recorded.numel() for node in read if has_gradients or not node.is_weight}
            theirs = cpp.recorded_step(index, arguments, sorted(sizes - {0}), backward)
            if isinstance(theirs, WorkerLost):
                raise theirs
            if isinstance(ours, WorkerLost):
                raise ours
            match_forms(ours, theirs, arguments)
            first = None if wrong else doubts.get(index)
            if first and first.cpp and values(theirs) != values(first.cpp):
                raise NotRepeated
            if first and values(ours) != values(first.python):
                raise NotRepeated
            streams[index] = (stream_of if wrong else Stream)(theirs.operators)
            pairs[index] = pairs_of(ours, theirs, bool(case.checks.normalize))
            own = {node: pair.theirs_like(node) for node, pair in nodes_of(pairs[index], nodes)}
            escaped = [] if index in tape.differentiated else tape.escaped
            results |= own or dict.fromkeys([node for node in escaped if node.step == index][-1:])
    warm_up = steps[0] if trial.is_trace and steps[0] else None
    return RecordedSteps(tape, streams, results, wrong, case.checks.rtol or 0, warm_up, pairs)


def _explain_training(case: Case, trial: Trial, backend: Backend, outcome: Outcome) -> None:
    python, cpp = python_side(case, trial, backend.device), backend.side(case, trial)
    with closing(python), closing(cpp):
        link = construct(case, python, cpp)
        for index in range(outcome.index + 1):
            arguments = python.arguments(index)
            if not isinstance(cpp.step(index, arguments), Observation):
                return
            python.step(index, arguments)
        hints = list(partings(read_training(python.subject), link.read_training() if link else {}))
    first_few = (Hint.LOCATED(text=text) for text in hints[:_MOST_PARTINGS])
    outcome.findings.describe(outcome.mismatches[0], *first_few)


def is_narrow(case: Case, outcome: Outcome) -> bool:
    """Whether it has needed the budget of a declared precision, or one that only 16 bits do."""
    return outcome.hidden.get("value", 0) > (0 if case.checks.precision else WIDE)


def steps_to_record(case: Case, trial: Trial, doubts: Doubts) -> list[int]:
    """Those that differ. Failing that, those whose 16-bit rounding could hide a fault."""
    calls = [doubts[index] for index in sorted(doubts) if index != CONSTRUCTION]
    narrow = [outcome.index for outcome in calls if is_narrow(case, outcome)]
    if trial.is_trace:
        if first := next((outcome for outcome in calls if outcome.mismatches), None):
            last = first.index if _has(is_of_result, first) else -1
            return list(range(max(0, last + 1 - _MOST_OF_A_TRACE), last + 1))
        count = max(narrow[0] + 1, min(narrow[-1] + 1, MOST_CALLS)) if narrow else 0
        return list(range(min(count, _MOST_OF_A_TRACE)))
    steps = [outcome.index for outcome in calls if _has(is_of_result, outcome)] or sorted(
        {*narrow, *(outcome.index for outcome in calls if _has(_is_of_gradient, outcome))}
    )
    modes = {trial.steps[index].mode for index in steps}
    of_modes = ([n for n in steps if trial.steps[n].mode == mode] for mode in modes)
    return sorted(index for own in of_modes for index in own[:MOST_CALLS])


def _needs_stores(case: Case, recording: RecordedSteps, follower: Follower) -> bool:
    """A second build takes time, and with libtorch much, so only a fault in a loop gets one."""
    if not recording.wrong:
        return False
    if not (case.project.libtorch or any(stream.values for stream in recording.streams.values())):
        return True
    return any(is_unseen(fault, follower) for fault in follower.faults[:1])


def _shows_the_same(traced: RecordedSteps, ordinary: RecordedSteps) -> bool:
    """A race, or a fault that needs the optimiser, may be gone from the traced build."""
    for step in ordinary.wrong:
        for first, again in zip(ordinary.pairs[step], traced.pairs[step], strict=True):
            if first.theirs is not None and again.theirs is not None:
                rounding = max(1e-4, ordinary.tolerance)
                error = distance(first.theirs, first.ours)
                if distance(first.theirs, again.theirs) > max(error / 2, rounding):
                    return False
    return True


def _with_stores(
    case: Case, trial: Trial, backend: Backend, doubts: Doubts, ordinary: RecordedSteps
) -> tuple[Side, RecordedSteps] | None:
    """Records the steps again in a traced build. If that fails, a note says why."""
    if not backend.traced:
        return None
    try:
        cpp, steps = backend.traced(case, trial), sorted(ordinary.streams)
        if trial.is_trace:  # whose state shows only where it is stored
            steps = list(range(steps[-1] + 1))[-_MOST_TRACED:]
        recording = _record(case, trial, backend, cpp, doubts, steps)
        if _shows_the_same(recording, ordinary):
            return cpp, replace(recording, seconds=_SECONDS_AMONG_STORES)
        note = Aside.NOT_TRACED(error="C++ gives other results when it is not optimised")
    except (ParityError, WorkerLost) as error:
        note = Aside.NOT_TRACED(error=first_line(str(error))[:_LONGEST_ERROR])
    doubts[min(ordinary.wrong)].notes += (note,)
    return None


def locate_faults(case: Case, trial: Trial, backend: Backend, doubts: Doubts) -> bool:
    """Lays each fault on its layer. Returns whether all of Python's values could be followed."""
    cpp, steps = backend.side(case, trial), steps_to_record(case, trial, doubts)
    if not (steps and isinstance(cpp, Records)):
        return False
    recording = _record(case, trial, backend, cpp, doubts, steps)
    changed = trial.altered if isinstance(trial.altered, Changed) else Changed()
    follower = recording.follow(changed)
    if _needs_stores(case, recording, follower) and (
        traced := _with_stores(case, trial, backend, doubts, recording)
    ):
        cpp, recording = traced
        follower = recording.follow(changed)
    assert isinstance(cpp, Records)
    if wrong := wrong_gradient(recording, follower):
        blame_gradient(doubts, recording, follower, wrong, cpp.lines_of, trial.is_trace)
        return follower.is_whole
    causes = causes_in(recording, follower, changed, 0 if trial.altered else _SECONDS_OF_SEARCH)
    blame(doubts, recording, follower, causes, cpp.lines_of, trial.is_trace)
    if not (causes or recording.wrong):
        for index in doubts.keys() & steps:
            if _has(_is_of_gradient, doubts[index]):
                blame_backward(doubts[index], recording.tape, follower, cpp.lines_of)
    if case.checks.precision and follower.is_whole and not causes:
        bound_by_local_errors(
            [doubts[n] for n in doubts.keys() & steps], recording.results, follower
        )
    return follower.is_whole


def survey(case: Case, trial: Trial, backend: Backend, outcome: Outcome) -> None:
    """Gives each layer of the first call its local error."""
    cpp = backend.side(case, trial)
    if isinstance(cpp, Records):
        recording = _record(case, trial, backend, cpp, {0: outcome}, [0])
        follower = recording.follow(Changed())
        layers = standings(recording.tape.layers[0], follower, {})
        report_layers(outcome, layers, recording.tolerance)


def _hint_at_a_relation(outcome: Outcome) -> None:
    """Says so if a port's result is a transposed, reordered or scaled copy of Python's."""
    wrong = next((mismatch for mismatch in outcome.mismatches if mismatch.aspect == "output"), None)
    if not (wrong and outcome.cpp) or wrong.hints or (wrong.blame and wrong.blame.change):
        return
    sides = (side.at(wrong.path or ("output",)) for side in (outcome.python, outcome.cpp))
    for ours, theirs in zip(*(leaves_in(value, Snapshot) for value in sides), strict=False):
        if ours.nbytes < _HINTED_BYTES and (text := relation(ours.tensor(), theirs.tensor())):
            outcome.findings.describe(wrong, Hint.LOCATED(text=text))
            return


class Locator:
    """Explains the first trials of a case that differ. The verdict stands whatever it meets."""

    def __init__(self) -> None:
        self._trials_left, self._hints_left = MOST_CALLS, _MOST_HINTS

    def __call__(self, run: TrialRun, doubts: Doubts) -> None:
        trial = run.trial
        failed = [doubts[n] for n in sorted(doubts) if n != CONSTRUCTION and doubts[n].mismatches]
        if run.link and CONSTRUCTION in doubts:
            explain_loading(doubts[CONSTRUCTION], run.link.rebuilt)
        if trial.altered:  # a changed original is only being judged
            return
        is_wanted = trial.probe.is_located if trial.probe else not trial.is_sweep
        if failed and self._trials_left and is_wanted:
            self._trials_left -= 1
            self._locate(run, doubts, failed[0])
        for outcome in failed[: self._hints_left]:
            self._hints_left -= 1
            hint_at_lacking_items(outcome)
            _hint_at_a_relation(outcome)

    def _locate(self, run: TrialRun, doubts: Doubts, first: Outcome) -> None:
        try:
            with suppress(NotRepeated):
                locate_faults(run.case, run.trial, run.backend, doubts)
            if run.trial.is_trace and first.python.parameters:
                _explain_training(run.case, run.trial, run.backend, first)
        except Exception as error:
            if isinstance(error, TooLong):  # as the other calls would be
                self._trials_left = 0
            kind = "" if isinstance(error, TooLong) else f"{type(error).__name__}: "
            problem = first_line(f"{kind}{error}")[:_LONGEST_ERROR]
            first.notes += (Aside.NOT_LOCATED(error=problem),)
            run.backend.renew(False)  # in case it has used up the time
