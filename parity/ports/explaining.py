"""Says more about a port that has failed. Nothing here can make it pass."""

from __future__ import annotations

from parity.core.model.case import Probe, Trial
from parity.core.model.notes import Aside
from parity.engine.examination import Examination, Plan
from parity.engine.tally import Tally
from parity.ports.checks.prober import Prober, are_same
from parity.ports.proving import prove
from parity.ports.suspects import suspects


def _shrink(exam: Examination) -> None:
    """Puts the simplest call of a strategy that differs ahead of those that were drawn."""

    def judged(trial: Trial) -> Tally:
        alone = exam.of_other_trials([trial])
        alone.run(Plan())
        return alone.tally

    port, tally = exam.case.port, exam.tally
    assert port and port.shrink
    if simplest := port.shrink(lambda trial: bool(judged(trial).differing)):
        tally.leads.derived.append(simplest)
        tally.differences = list(dict.fromkeys([*judged(simplest).differences, *tally.differences]))


def _look_at_a_wrong_call(exam: Examination) -> None:
    """Repeats a call that differs, to see whether C++ gives another result each time."""
    tally, device = exam.tally, exam.backend.device
    assert tally.leads.first_wrong
    prober = Prober(exam, *tally.leads.first_wrong)
    if prober.cpp.is_flat and not any(item.python_line for item in tally.differences):
        tally.note(Aside.HIDDEN_LAYERS(runtime=prober.cpp.runtime))
        return
    for again in prober.again(Probe(is_compared=False)).outcomes:
        is_comparable = again.is_in_step and are_same(prober.python, again.python, device)
        if is_comparable and again.cpp and not are_same(prober.cpp, again.cpp, device):
            tally.note(Aside.UNSTEADY())


def explain(exam: Examination) -> None:
    case, tally = exam.case, exam.tally
    assert case.port
    is_own_call = any(not item.check for item in tally.differences)
    if case.port.shrink and is_own_call and tally.harms == {"differ"}:
        _shrink(exam)
    if tally.leads.changes and tally.harms == {"differ"}:
        prove(exam)
    is_proven = any(item.diagnosis and item.diagnosis.proven for item in tally.differences)
    if tally.leads.first_wrong and is_own_call and not is_proven:
        _look_at_a_wrong_call(exam)
    if case.project.libtorch and not case.port.built and tally.leads.first_differing:
        tally.suspects = suspects(
            case, tally.leads.first_differing, exam.backend.device, tally.differences
        )
