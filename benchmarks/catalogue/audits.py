"""Runs each call that `audit` judges on both sides, and counts its misses and false alarms.

python -m benchmarks.catalogue.audits models    # needs transformers and torchvision
python -m benchmarks.catalogue.audits samples   # those of each API with a known difference
"""

from __future__ import annotations

import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from benchmarks.catalogue.rig import Rig, rig
from parity.core.model.calls import Call, Sample
from parity.core.model.case import Case, Trial
from parity.core.model.observation import Outcome
from parity.core.model.result import Difference
from parity.core.values.tensors import map_leaves
from parity.engine.replay import Replayer
from parity.libtorch.apis.catalogue import find_checkable
from parity.libtorch.apis.nn.adapter import Adapter
from parity.libtorch.traps.audit import run_a_copy
from parity.libtorch.traps.findings import Trap
from parity.libtorch.traps.prediction import of_call
from parity.libtorch.traps.watching import ApiCall, watching
from parity.report.wording import show

_WORDS = {
    (True, True): "found",
    (False, False): "rightly passed",
    (False, True): "missed",
    (True, False): "false alarms",
}


def _goes_wrong(outcome: Outcome, found: list[Difference]) -> bool:
    """Initial weights do not count: a port has Python's."""
    is_absent = outcome.cpp and outcome.cpp.absent is not None
    return bool(is_absent or any(item.aspect != "init" for item in found))


def _with_plain_sizes(value: Any) -> Any:
    """Python takes a tensor for an integer in a list of sizes, where a port calls `item`."""
    if not isinstance(value, tuple | list):
        return value
    return type(value)(v.item() if torch.is_tensor(v) and v.ndim == 0 else v for v in value)


def _really_goes_wrong(own: Rig, seen: ApiCall) -> bool:
    if (api := seen.api.label) not in own.cases:
        return not inspect.isbuiltin(seen.api.target)  # which is an operator that C++ has too
    detached: dict[int, torch.Tensor] = {}
    args, kwargs = map_leaves(
        (seen.call.args, dict(seen.call.kwargs)),
        lambda v: detached.setdefault(id(v), v.detach()) if torch.is_tensor(v) else v,
    )
    args = tuple(_with_plain_sizes(value) for value in args)
    built = None if seen.options is None else Call((), seen.options)
    sample = Sample(Call(args, kwargs), built, modes=("train" if seen.training else "eval",))
    if not isinstance(trial := find_checkable(api).trial_of(sample, 0), Trial):
        return True
    judged = list(own.run(api, [trial]))
    assert judged and not any(outcome.python.error for _, outcome, _ in judged), (seen, judged)
    return any(_goes_wrong(outcome, found) for _, outcome, found in judged)


def _models(own: Rig) -> Iterator[tuple[str, str, list[Trap], bool]]:
    from benchmarks.catalogue.architectures import architectures

    for name, model, inputs in architectures():
        for training in (False, True):
            calls: list[ApiCall] = []
            run_a_copy(calls.append, model.train(training), (), inputs)
            for seen in calls:
                text = f"{seen.api.label} at {seen.layer}"
                yield name, text, list(of_call(seen)), _really_goes_wrong(own, seen)


def _calls_in(case: Case, trial: Trial) -> list[ApiCall]:
    calls: list[ApiCall] = []
    Replayer(case, replace(trial, altered=lambda _: watching(calls.append)), "cpu").step(0, False)
    return calls


def _samples(own: Rig) -> Iterator[tuple[str, str, list[Trap], bool]]:
    # The functions of nn.init and nn.utils are no part of a forward pass.
    for api in (api for api in own.apis_with_entries if api.count("::") < 3):
        if not isinstance(find_checkable(api), Adapter):
            continue
        case, trials = own.cases[api], [t for t in own.trials(api) if not t.is_script]
        for trial, outcome, found in list(own.run(api, trials)):
            if outcome.step and not outcome.python.raised:
                calls = _calls_in(case, trial.from_step(outcome.index))
                text = case.spell(trial, outcome.step, partial(show, trial))[0]
                causes = {item.cause.id for item in found if item.cause}
                findings = [finding for seen in calls for finding in of_call(seen)]
                yield "samples", f"{text} {causes or ''}", findings, _goes_wrong(outcome, found)


def main() -> None:
    counts: dict[str, Counter[str]] = {}
    torch.manual_seed(0)
    with rig() as own:
        for name, call, findings, is_wrong in {"models": _models, "samples": _samples}[sys.argv[1]](
            own
        ):
            word = _WORDS[bool(findings), is_wrong]
            counts.setdefault(name, Counter())[word] += 1
            if bool(findings) != is_wrong:
                print(
                    f"{word}: {[each.cause or each.text for each in findings]}: {call}", flush=True
                )
    for name, count in [*counts.items(), ("all", sum(counts.values(), Counter[str]()))]:
        print(f"{name}: " + ", ".join(f"{count[word]} {word}" for word in _WORDS.values()))


if __name__ == "__main__":
    main()
