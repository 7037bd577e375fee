"""Decides which derived calls a port gets, and adds what they show to its tally."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import get_args

from parity.core.model.calls import Call
from parity.core.model.case import Case, Checks, Trial, Vary
from parity.core.model.mismatch import Mismatch, OneSided
from parity.core.model.observation import Observation, Outcome
from parity.core.values.snapshot import Snapshot
from parity.core.values.tensors import leaves_in
from parity.engine.sides.side import Backend
from parity.engine.tally import Tally
from parity.judge.budget import jitter_between
from parity.judge.compare import compare_values
from parity.ports.checks.prober import Probed, Prober
from parity.ports.vary.batches import batches
from parity.ports.vary.layouts import layouts
from parity.ports.vary.shrinking import shrunk
from parity.ports.vary.sizes import sizes
from parity.ports.vary.values import dtypes, values
from parity.ports.vary.variation import Variation, names_of, tensors_of
from parity.report.differences import difference_of
from parity.report.inputs import pasted
from parity.report.wording import first_line

# What nobody has asked for is spared a case that is larger or slower than this.
_LARGEST_BYTES, _SLOWEST_SECONDS = 1 << 23, 15
_SECONDS_UNASKED = 3
_JITTER = 1e-2  # of an accelerator's atomic additions, as a share of the largest element
_UNSTEADY = (
    "C++ gives other results on two equal calls, as it does if it reads memory that is freed or "
    "was never written: run with --parity-sanitize"
)
_SQUARE = (
    "two dimensions of a buffer have one size, and changed only together, so a row that is taken "
    "for a column would pass: give them different sizes"
)
_STATEFUL = "the original gives other results on two equal calls, so no variation was tried"


def _results(seen: Observation) -> list[object]:
    return [seen.output, list(seen.arguments), list(seen.input_grad)]


def _are_same(first: Observation, again: Observation, device: str) -> bool:
    if (
        is_equal := not any(
            compare_values("output", "", (), _results(first), _results(again), Checks())
        )
    ) or device == "cpu":
        return is_equal
    pair = [list(leaves_in(_results(seen), Snapshot)) for seen in (first, again)]
    is_paired = 0 < len(pair[0]) == len(pair[1])
    return is_paired and all(
        a == b or jitter_between(a, b) <= _JITTER for a, b in zip(*pair, strict=True)
    )


def _in_a_line(mismatch: Mismatch) -> str:
    found = difference_of(mismatch)
    place = (
        "" if found.is_fatal else f"{found.aspect}{' ' * (found.aspect != 'output')}{found.where}: "
    )
    return place + first_line(found.detail)


def _what_failed(outcome: Outcome) -> str:
    return _in_a_line(
        Mismatch("output", "", outcome.lost) if outcome.lost else outcome.mismatches[0]
    )


class SecondLook:
    def __init__(self, case: Case, backend: Backend, tally: Tally, seconds: float) -> None:
        """The user's own calls have taken `seconds`."""
        assert case.port
        self._case, self._backend, self._tally = case, backend, tally
        self._is_function, self._asked = case.port.kind == "function", case.port.vary
        self._has_misplaced = False  # a result of the user's own call, and so of every other
        self._is_quick = seconds < _SLOWEST_SECONDS and tally.weight_bytes < _LARGEST_BYTES

    def _is_cheap(self, prober: Prober) -> bool:
        return self._is_quick and sum(t.nbytes for t in tensors_of(prober.call)) < _LARGEST_BYTES

    def _is_steady(self, prober: Prober, probed: Probed, side: str) -> bool:
        """An object may rightly give other results at its second call."""
        first, outcomes = getattr(prober, side), probed.outcomes[: 1 + self._is_function]
        others = [getattr(outcome, side) for outcome in outcomes]
        return bool(others) and all(
            again and _are_same(first, again, self._backend.device) for again in others
        )

    def explain(self, trial: Trial, outcome: Outcome) -> None:
        """For a call that differs."""
        prober = Prober(self._case, self._backend, trial, outcome)
        if self._is_cheap(prober):
            probed = prober.again(1)
            is_comparable = self._is_steady(prober, probed, "python") and not probed.refusal
            if is_comparable and not self._is_steady(prober, probed, "cpp"):
                self._tally.notes[_UNSTEADY] = None

    def _repeat(self, prober: Prober) -> bool:
        """Whether both sides give the same again, without which no other call would mean much."""
        is_asked = "layout" in (self._asked or ())
        probed = prober.again(2, compares_places=self._asked is None or is_asked)
        if not self._is_steady(prober, probed, "python") and not any(
            o.lost for o in probed.outcomes
        ):
            self._tally.caveats.update(dict.fromkeys([_STATEFUL] * bool(self._asked)))
            return False
        # Values that are as before have been judged, and an object's second ones need not be.
        is_as_before = self._is_steady(prober, probed, "cpp")
        for outcome in probed.outcomes:
            if is_as_before or (outcome.index and not self._is_function):
                outcome.mismatches = [m for m in outcome.mismatches if m.is_of_place]
        failure = probed.failure
        if failure and (failure.lost or not all(m.is_of_place for m in failure.mismatches)):
            self._tally.add_derived(probed.trial, failure, "the same call again")
            self._tally.notes[_UNSTEADY] = None
            return False
        if probed.refusal and (self._is_function or not probed.outcomes[0].is_in_step):
            self._tally.notes[f"C++ refuses the same call a second time: {probed.refusal}"] = None
            return False
        self._has_misplaced = bool(failure)
        if failure and is_asked:
            self._tally.add_derived(probed.trial, failure, "")
        elif failure:
            self._note("", failure, "layout")
        self._tally.notes.update(dict.fromkeys(map(_in_a_line, probed.harmless)))
        return True

    def _second_derivatives(self, prober: Prober) -> None:
        tensors = [t for t in prober.step.differentiate if t.dtype.itemsize > 2]
        has_first = any(prober.python.input_grad) and any(prober.cpp.input_grad)
        if not (self._is_function and has_first and len(tensors) == len(prober.step.differentiate)):
            return
        probed = prober.again(1, twice=True)
        for outcome in probed.outcomes:
            python, cpp = outcome.python, outcome.cpp
            if python.raised or not (python.is_differentiable and any(python.input_grad)):
                return
            if cpp and (cpp.raised or not any(cpp.input_grad)):
                self._tally.notes["C++ has no second derivative, so none was compared"] = None
                return
            # Where it is zero, one side may have rounding errors and the other nothing.
            kept = (m for m in outcome.mismatches if m.fact != OneSided("C++", "gradient"))
            outcome.mismatches = [
                replace(m, where=f"{m.where}, second derivative") for m in kept if m.is_of_gradient
            ]
        if probed.failure:
            self._tally.add_derived(probed.trial, probed.failure, "")

    def _variations(self, prober: Prober, kind: Vary) -> Iterator[Variation]:
        call, names = prober.call, names_of(prober.step)
        if kind == "layout":
            return layouts(
                call, names, any(prober.cpp.input_grad) or any(prober.cpp.param_grad.values())
            )
        if kind == "size":
            has_pointers, are_few = prober.cpp.took_pointers, self._asked is None
            shapes = [[n for n in tensor.shape if n > 1] for tensor in tensors_of(call)]
            if has_pointers and any(len(set(shape)) < len(shape) for shape in shapes):
                self._tally.caveats[_SQUARE] = None
            more = () if has_pointers or are_few else batches(call)
            return chain(sizes(call, prober.accepts, has_pointers, are_few), more)
        return values(call, names, prober.accepts) if kind == "values" else dtypes(call)

    def _note(self, text: str, failure: Outcome, kind: Vary) -> None:
        lead = f"with {text}, " * bool(text)
        note = f'{lead}the port differs, which vary="{kind}" would fail: {_what_failed(failure)}'
        self._tally.notes[note] = None

    def _try(self, prober: Prober, kind: Vary, variation: Variation, start: Call) -> Probed | None:
        """None if Python does not take it."""
        call = variation.make(start)
        if not prober.is_valid(call, variation, is_odd=kind in ("values", "dtype")):
            return None
        return prober.vary(call, variation, kind == "layout" and not self._has_misplaced)

    def _shrunk(
        self, prober: Prober, kind: Vary, variation: Variation, found: Probed
    ) -> tuple[Call, Probed]:
        """The call that `variation` then starts from, and what came of it."""
        start, last = variation.start or prober.call, [found]
        assert found.failure
        variation = replace(variation, is_batch=False)  # a smaller one has lost the user's call

        def fails(call: Call) -> bool:
            probed = self._try(prober, kind, variation, call)
            is_failure = bool(
                probed and (now := probed.failure) and not (now.lost and now.lost.timed_out)
            )
            last.extend([probed] if probed and is_failure else [])
            return is_failure

        if not (found.failure.lost and found.failure.lost.timed_out):
            start = shrunk(start, fails, prober.accepts, prober.cpp.took_pointers)
        return start, last[-1]

    def _report(self, prober: Prober, kind: Vary, variation: Variation, found: Probed) -> None:
        start, last = self._shrunk(prober, kind, variation, found)
        assert last.failure
        calls = variation.start or prober.call, start
        before, after = ([t.shape for t in tensors_of(call)] for call in calls)
        text = variation.text + ", and then shrunk" * (before != after)
        self._tally.add_derived(last.trial, last.failure, text, pasted(variation.make(start)))

    def smallest(self, trial: Trial, outcome: Outcome) -> Trial:
        """For a call that differs."""
        prober = Prober(self._case, self._backend, trial, outcome)
        alone = Probed(trial.from_step(outcome.index), [outcome])
        if not (self._is_cheap(prober) and tensors_of(prober.call)):
            return alone.trial
        return self._shrunk(prober, "size", Variation(""), alone)[1].trial

    def _vary(self, prober: Prober, kind: Vary, deadline: float) -> bool:
        """Whether it found a difference."""
        counts = self._tally.variations
        for variation in self._variations(prober, kind):
            if time.monotonic() > deadline:
                break
            probed = self._try(prober, kind, variation, variation.start or prober.call)
            # A pointer has one dtype and no strides, which is no news.
            if not probed or (prober.cpp.took_pointers and probed.is_absent):
                counts["dropped"] += 1
            elif probed.failure:
                counts["differ"] += 1
                if self._asked:
                    self._report(prober, kind, variation, probed)
                else:
                    self._note(variation.text, probed.failure, kind)
                return True
            elif probed.refusal:
                counts["unsupported"] += 1
                self._tally.unsupported.setdefault(probed.refusal, []).append(variation.text)
            else:
                counts["agree"] += 1
        return False

    def search(self) -> None:
        """For a port whose own calls all agree."""
        probers = [Prober(self._case, self._backend, *each) for each in self._tally.agreeing]
        if not (
            probers and (self._asked or (self._is_cheap(probers[0]) and probers[0].has_effect))
        ):
            return
        if not self._repeat(probers[0]):
            return
        self._second_derivatives(probers[0])
        if self._asked is None:
            unasked: tuple[Vary, ...] = ("size",) if probers[0].cpp.runtime else ()
            deadline = time.monotonic() + _SECONDS_UNASKED
            for kind in (*unasked, "layout"):
                self._vary(probers[0], kind, deadline)
        for kind in filter((self._asked or ()).__contains__, get_args(Vary)):
            any(self._vary(prober, kind, float("inf")) for prober in probers)
