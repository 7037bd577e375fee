"""Finds the smallest call that shows the difference of a case."""

from __future__ import annotations

import cmath
import difflib
import runpy
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TextIO

import torch

from parity.build.compiler.build import build
from parity.build.compiler.cache import Cache
from parity.build.compiler.progress import Progress
from parity.core.model.case import Case, Trial
from parity.core.model.declarations import Declaration, Declarations, ledger
from parity.core.model.errors import ParityError
from parity.core.model.mismatch import Mismatch, Unequal, Values
from parity.core.model.observation import Outcome
from parity.core.model.result import Difference
from parity.core.system.toolchain import Toolchain
from parity.core.values.seeding import isolated, seed_of
from parity.core.values.tensors import tensors_in
from parity.engine.executor import run_trials
from parity.engine.sides.cpp import backend_on
from parity.engine.sides.worker import Worker
from parity.libtorch.expectations import Expectation
from parity.libtorch.known import KnownDifference, bundled_known
from parity.report.differences import differences_in
from parity.report.wording import show

_SECONDS = 120
_KINDS = [None, "silent", "crash", "refusal", "by_design", "missing_check", "faulty_case"]
_ASPECTS = ["output", "refusal", "names", "init", "state", "input_grad", "param_grad"]


def _is_hard_to_see(mismatch: Mismatch) -> bool:
    fact = mismatch.fact
    if not isinstance(fact, Values | Unequal):
        return False
    numbers = (value for value in (fact.python, fact.cpp) if isinstance(value, float | complex))
    return any(not cmath.isfinite(number) or 0 < abs(number) < 1e-4 for number in numbers)


@dataclass(frozen=True)
class Example:
    declared: Declaration
    trial: Trial
    outcome: Outcome
    mismatch: Mismatch
    difference: Difference
    causes: int  # that this call shows

    @property
    def rank(self) -> tuple[int, ...]:
        """Orders examples so that the best to hand on comes first: new, plain to see and small."""
        cause = self.difference.cause
        steps = [self.trial.construction, *self.trial.steps_to(self.outcome.step)]
        values = [value for step in steps if step for value in step.named_arguments().values()]
        size = sum(tensor.numel() for tensor in tensors_in(values)) + len(values) + 4 * len(steps)
        return (
            _KINDS.index(cause.kind if cause else None),
            bool(cause and cause.kind == "silent" and self.difference.aspect == "refusal"),
            self.causes,
            _ASPECTS.index(self.difference.aspect) + ("state" in self.mismatch.path),
            _is_hard_to_see(self.mismatch),
            size + len(self.difference.call) // 4,  # which counts the items of lists too
        )


def _bundled(module: str) -> list[Declaration]:
    return list(import_module(f"parity.libtorch.suite.{module}").suite)


@cache
def _declared_in(path: Path) -> list[Declaration]:
    sys.path.insert(0, str(path.absolute().parent))  # as pytest does, for its sibling modules
    try:
        found = runpy.run_path(str(path.absolute())).values()
    except Exception as error:
        raise ParityError(f"{path} cannot be run: {type(error).__name__}: {error}") from error
    # A suite need not be bound to a name, and a bound one may have been made by an import.
    made = [origin.declared for origin in ledger.take_news()]
    return made + [each for suite in found if isinstance(suite, Declarations) for each in suite]


def _declaration(name: str, known: list[KnownDifference]) -> Declaration:
    file, _, case = name.partition(".py::")
    wanted = case or name
    if case and not file.endswith(("suite/test_derived", "suite/test_dicts")):
        by_name = {each.name: each for each in _declared_in(Path(f"{file}.py").absolute())}
    else:
        by_api = {each.api: each for each in _bundled("test_derived")}
        by_name = {api.rpartition("::")[2]: each for api, each in by_api.items()} | by_api
        by_name |= {entry.cause.id: by_api[entry.apis[0]] for entry in known if entry.when}
        by_name |= {each.name: each for each in by_api.values()}
        if wanted not in by_name:
            by_name |= {each.name: each for each in _bundled("test_dicts")}
    if wanted not in by_name:
        close = difflib.get_close_matches(wanted, by_name, 1)
        hint = f" Is it {close[0]}?" if close else ""
        raise ParityError(f"No case, API or known difference is named {wanted!r}.{hint}")
    return by_name[wanted]


def _examples(
    declared: Declaration, case: Case, known: list[KnownDifference], log: TextIO
) -> Iterator[Example]:
    toolchain, explain = Toolchain.from_environment(), Expectation(declared, known, False).explain
    wanted = {case.project: [case.entry, *case.helpers]}
    extension = build(wanted, toolchain, Cache.from_environment(), Progress(log))[case.project]
    if not extension.library:
        raise ParityError(f"{declared.name} does not build; run it with pytest to see why.")
    with closing(Worker(extension.library, toolchain.torch_lib, "cpu")) as worker:
        worker.allow(_SECONDS)
        trials = (trial for trial in case.trials() if isinstance(trial, Trial))
        for trial, outcomes in run_trials(case, trials, backend_on(worker)):
            for outcome in (outcome for outcome in outcomes if outcome.mismatches or outcome.lost):
                found = [
                    (mismatch, difference)
                    for mismatch, difference in differences_in(case, trial, outcome, explain)
                    if not (difference.cause and difference.cause.is_inherited)
                ]
                causes = len({difference.cause for _, difference in found})
                call, cpp_call = case.spell(trial, outcome.step, partial(show, trial))
                for mismatch, difference in found:
                    spelled = replace(difference, call=call, cpp_call=cpp_call)
                    yield Example(declared, trial, outcome, mismatch, spelled, causes)


def _example_of_cause(entry: KnownDifference, log: TextIO) -> Example:
    """Finds it in the first of its APIs, or if it is silent, in the first where no side refuses."""
    if not entry.holds_on("cpu"):
        devices = ", ".join(entry.devices)
        raise ParityError(
            f"{entry.cause.id} shows on {devices} only, and a reproducer is for the CPU."
        )
    for api in entry.apis:
        example = find_example(api, log, entry.cause.id)
        if entry.cause.kind != "silent" or example.difference.aspect != "refusal":
            break
    return example


def find_port(name: str) -> Declaration | None:
    """Returns the user's port that a name of the form FILE.py::NAME stands for, if any."""
    if ".py::" not in name:
        return None
    declared = _declaration(name, bundled_known())
    return declared if declared.source == "user" and declared.load().port else None


def find_example(name: str, log: TextIO, cause: str = "") -> Example:
    known = bundled_known()
    if entry := next((entry for entry in known if entry.when and entry.cause.id == name), None):
        return _example_of_cause(entry, log)
    declared = _declaration(name, known)
    with isolated(seed_of(declared.name), torch.get_default_dtype()):
        case = declared.load()
        found = list(_examples(declared, case, known, log))
    if cause:
        found = [e for e in found if e.difference.cause and e.difference.cause.id == cause]
    if not found:
        raise ParityError(
            f"{name} shows no difference on this torch, so there is nothing to reproduce."
        )
    best = min(found, key=lambda example: example.rank)
    if not declared.is_dict:
        return best
    # A dict's Python side is a closure, which has no text. Its cause has samples that do.
    if not (known_cause := best.difference.cause) or known_cause.kind == "faulty_case":
        reason = (
            known_cause.text if known_cause else "Write it with suite.function or suite.module."
        )
        raise ParityError(f"{name} is a dict, and shows no known fault of libtorch. {reason}")
    return find_example(known_cause.id, log)
