"""Judges three ports of each float operator in PyTorch's OpInfo database, and prints a table.

    python -m benchmarks.opinfo [--samples N] [NAME ...]

The ports are the operator in float64, its reference in `torch._refs`, and itself with a fault.
"""

from __future__ import annotations

import argparse
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

import parity
from benchmarks.opinfo.samples import OPERATORS, REFERENCES, Sample, samples_of
from parity.core.model.errors import ParityError
from parity.core.values.seeding import isolated
from parity.core.values.snapshot import dtype_name
from parity.core.values.tensors import is_inexact, map_leaves, tensors_in
from parity.engine.executor import run_trials
from parity.engine.sides.built import BuiltPorts
from parity.engine.sides.threads import on_threads
from parity.judge.budget import WIDEST_BUDGET
from parity.judge.judge import Experience

FAULTS = {torch.float32: 1.001, torch.float16: 1.05, torch.bfloat16: 1.05}
WANTED = {"float64": "agree", "torch._refs": "agree", "a fault": "differ"}
STATUSES = ("agree", "differ", "unproven")
Function = Callable[..., Any]


def of_tensors(function: Function, sample: Sample) -> Function:
    """Returns the call as a function of its tensors, since not all options can cross to a port."""

    def call(*tensors: torch.Tensor) -> Any:
        given = iter(tensors)
        own = sample.changed(lambda value: next(given) if torch.is_tensor(value) else value)
        return list(tensors_in(function(*own.args, **own.kwargs)))

    return call


def widened(value: Any) -> Any:
    dtype = value.dtype if torch.is_tensor(value) else value
    if not (isinstance(dtype, torch.dtype) and is_inexact(dtype)):
        return value
    wide = torch.complex128 if dtype.is_complex else torch.float64
    return value.to(wide) if torch.is_tensor(value) else wide


def ports_of(op: Any, sample: Sample) -> Iterator[tuple[str, Function]]:
    original = of_tensors(op.op, sample)
    results = original(*map(torch.clone, sample.tensors))

    def in_float64(*tensors: torch.Tensor) -> Any:
        wide = map_leaves(tensors, widened)
        exact = of_tensors(op.op, sample.changed(widened))(*wide)
        for tensor, copy in zip(tensors, wide, strict=True):
            if not torch.equal(copy.to(tensor.dtype), tensor):  # such as the statistics of a norm
                tensor.data.copy_(copy)
        return [each.to(like.dtype) for each, like in zip(exact, results, strict=True)]

    def spoiled(given: list[torch.Tensor]) -> list[torch.Tensor]:
        return [
            each * FAULTS.get(each.dtype.to_real(), 1.001) if is_inexact(each.dtype) else each
            for each in given
        ]

    yield "float64", in_float64
    if reference := REFERENCES.get((op.name, op.variant_test_name)):
        yield "torch._refs", of_tensors(reference.op, sample)
    pairs = zip(results, spoiled(results), strict=True)
    if any((ours != theirs)[ours.isfinite()].any() for ours, theirs in pairs):
        yield "a fault", lambda *tensors: spoiled(original(*tensors))


def status_of(original: Function, port: Function, sample: Sample) -> tuple[str, str]:
    """Judges the results of one call, with no gradients and none of the further checks."""
    suite = parity.Suite()
    suite.function("call", python=original, cpp=port, inputs=[tuple(sample.tensors)])
    [case] = [declared.load() for declared in suite]
    policy, checks = replace(case.policy, make_locator=None), replace(case.checks, gradients=False)
    case = replace(case, policy=policy, checks=checks)
    trials = [
        replace(trial, steps=tuple(replace(step, differentiate=()) for step in trial.steps))
        for trial in case.trials()
    ]
    backend = BuiltPorts([case], 0, may_fork=False).backend("cpu")
    *_, (_, [*_, outcome]) = run_trials(case, trials, backend, Experience(has_suggested=True))
    if outcome.python.raised or not outcome.cpp or outcome.cpp.raised:
        return "refused", ""
    if found := outcome.mismatches:
        return "differ", f"{found[0].aspect}{found[0].where} {found[0].budgets or found[0].fact}"
    hidden = outcome.hidden.get("value", 0)
    return "unproven" if hidden > WIDEST_BUDGET else "agree", f"could hide {hidden:.2g}"


def verdicts(op: Any, dtype: torch.dtype, most: int) -> Iterator[tuple[str, str]]:
    for number, sample in enumerate(samples_of(op, dtype, most)):
        for kind, port in ports_of(op, sample):
            try:
                status, detail = status_of(of_tensors(op.op, sample), port, sample)
            except ParityError as error:
                status, detail = "error", str(error)
            if status not in (WANTED[kind], "refused"):
                shapes = [list(tensor.shape) for tensor in sample.tensors]
                print(f"{status}: {kind}, {op.full_name} {dtype} #{number} {shapes}: {detail}")
            yield kind, status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the operators, if not all")
    parser.add_argument("--samples", type=int, default=4, help="at most so many of each one's own")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts: Counter[tuple[str, torch.dtype, str]] = Counter()
    judged = set()
    for op in OPERATORS:
        for dtype in FAULTS:
            if op.supports_dtype(dtype, "cpu") and op.name in (options.names or [op.name]):
                with isolated(0, torch.float32), on_threads(1):
                    for kind, status in verdicts(op, dtype, options.samples):
                        counts[kind, dtype, status] += 1
                        judged.add(op.full_name)
    print(f"\n{len(judged)} operators\n\n| Port | Dtype | {' | '.join(STATUSES)} |\n{'|---' * 5}|")
    for kind in WANTED:
        for dtype in FAULTS:
            cells = " | ".join(f"{counts[kind, dtype, status]:,}" for status in STATUSES)
            print(f"| {kind} | {dtype_name(dtype)} | {cells} |")


if __name__ == "__main__":
    main()
