"""Runs the trial of a port's module or trace. A step that agrees is forgotten at once."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace

import torch

from parity.judge.compare import Mismatch
from parity.model.case import Case, Trial
from parity.model.observation import Observation
from parity.run.gradients import refuses_unasked_gradients, with_asked_gradients
from parity.run.locate import locate_layers
from parity.run.noise import excuse_rounding
from parity.run.trial import Outcome, excuse_draws, is_in_step, output_of, step_seed
from parity.run.twins import Twins
from parity.sides.original import Original
from parity.sides.weights import Weight
from parity.sides.worker import Worker
from parity.values.snapshot import Snapshot
from parity.values.tensors import leaves_in
from parity.values.wire import Arguments

# Past this much in steps that await a float64 run, the remaining inputs get a new pair of modules.
_HELD_BYTES = 1 << 31
_GRADIENTS = ("input_grad", "param_grad")


def _notes(twins: Twins) -> Iterator[Outcome]:
    return (Outcome(None, Observation(), note=note) for note in twins.pairing.notes)


def _run_trace(case: Case, trial: Trial, worker: Worker) -> Iterator[Outcome]:
    with Twins(case, trial, worker) as twins:
        yield (built := twins.construct())
        yield from _notes(twins)
        for index in range(len(trial.steps)) if not (built.lost or built.mismatches) else ():
            outcome = twins.step(index)
            outcome.place = f"calls[{index}]"
            is_last = outcome.mismatches or not is_in_step(outcome)
            yield outcome
            del outcome
            if is_last:
                return


def _size(outcome: Outcome) -> int:
    seen = outcome.python.output, outcome.python.input_grad, outcome.python.param_grad
    return 2 * sum(snapshot.nbytes for snapshot in leaves_in(seen, Snapshot))


def _float64_run(
    case: Case, trial: Trial, device: str, weights: Sequence[Weight], held: dict[int, Outcome]
) -> Iterator[Observation]:
    """One observation for each held step. The steps between them only keep the state right."""
    with Original(case, trial, device, widen=True) as original:
        original.build()
        original.use(weights)
        for index, step in enumerate(trial.steps[: max(held) + 1]):
            step = step.with_numbered_arguments()
            like = output_of(held[index].cpp) if index in held else None
            seen = original.step(
                step, Arguments(trial, step), step_seed(trial, index), like, index in held
            )
            if index in held:
                yield seen


def _untied(weights: Sequence[Weight]) -> list[Mismatch]:
    return [
        Mismatch("names", link.name, f"tied to {weight.name} in Python, but separate in C++")
        for weight in weights
        for link in weight.links[1:]
    ]


def _name_the_mode(outcome: Outcome, modes_differ: str) -> None:
    if not (modes_differ and outcome.step and outcome.step.mode == "as_built" and outcome.cpp):
        return
    if outcome.mismatches or outcome.python.drew != outcome.cpp.drew:
        outcome.mismatches.insert(0, Mismatch("state", "training", modes_differ))
    else:
        outcome.note = f"{modes_differ}, which changes nothing in these calls"


def _run_module(case: Case, trial: Trial, worker: Worker) -> Generator[Outcome, None, Trial | None]:
    """Returns a trial of the steps that are still to run."""
    held: dict[int, Outcome] = {}
    rest = None
    with Twins(case, trial, worker) as twins:
        built = twins.construct()
        for index in range(len(trial.steps)) if twins.pairing.can_run else ():
            outcome = twins.step(index)
            if refuses_unasked_gradients(outcome):
                rest = with_asked_gradients(replace(trial, steps=trial.steps[index:]))
                break
            _name_the_mode(outcome, twins.modes_differ)
            if outcome.mismatches or outcome.lost:
                held[index] = outcome
            else:
                yield outcome
            if outcome.lost and outcome.lost.timed_out:
                break
            if not is_in_step(outcome) or sum(map(_size, held.values())) > _HELD_BYTES:
                rest = replace(trial, steps=trial.steps[index + 1 :])
                break
    if not trial.is_repeat:
        built.mismatches += _untied(twins.untied)
        yield built
        yield from _notes(twins)

    has_values = any(m.path for outcome in held.values() for m in outcome.mismatches)
    if has_values and case.checks.forgive_rounding and trial.default_dtype == torch.float32:
        exact = list(_float64_run(case, trial, worker.device, twins.pairing.weights, held))
        excuse_rounding(trial, list(held.values()), exact)
    certain = set()
    if not any(outcome.lost for outcome in held.values()):
        certain = locate_layers(case, trial, worker, twins.pairing.weights, held)
    for index, outcome in held.items():
        if outcome.cpp and outcome.cpp.drew and outcome.python.drew and index not in certain:
            excuse_draws(case, outcome)
        # A wrong output makes every gradient wrong.
        if any(mismatch.aspect == "output" for mismatch in outcome.mismatches):
            outcome.mismatches = [m for m in outcome.mismatches if m.aspect not in _GRADIENTS]
        yield outcome
    return replace(rest, is_repeat=True) if rest and rest.steps else None


def _run_modules(case: Case, trial: Trial, worker: Worker) -> Iterator[Outcome]:
    remaining: Trial | None = trial
    while remaining:
        if remaining.note:
            yield Outcome(None, Observation(), note=remaining.note)
        remaining = yield from _run_module(case, remaining, worker)


def run_in_lockstep(
    case: Case, trials: Iterable[Trial], worker: Worker
) -> Generator[tuple[Trial, list[Outcome]]]:
    run = _run_trace if case.port and case.port.kind == "trace" else _run_modules
    for trial in trials:
        for outcome in run(case, trial, worker):
            yield trial, [outcome]
            del outcome
