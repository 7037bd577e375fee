"""Runs a whole search: it picks the APIs, plans the jobs and gathers their results."""

from __future__ import annotations

import difflib
import functools
import time
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from typing import TextIO

import torch

from parity.build.compiler.build import build
from parity.build.compiler.cache import Cache
from parity.build.compiler.progress import Progress
from parity.core.model.case import Project
from parity.core.model.declarations import Declaration
from parity.core.model.errors import AbsentInCpp, ParityError
from parity.core.model.result import Result, Run, Status
from parity.core.system.forks import Death, Forks
from parity.core.system.heap import long_lived
from parity.core.system.machine import cores
from parity.core.system.spare import Spare
from parity.core.system.toolchain import Toolchain
from parity.core.values.seeding import isolated, seed_of
from parity.engine.devices import chosen_devices, load_stand_in, require_available
from parity.engine.sides.accelerator import running_on
from parity.engine.sides.threads import usual_threads
from parity.engine.sides.worker import Worker
from parity.libtorch.apis.catalogue import catalogue, test_name
from parity.libtorch.expectations import Expectation
from parity.libtorch.explore.hunt import Counterexample, Fuzzer, JobResult, Rig, SearchJob
from parity.libtorch.known import assumed_torch, bundled_known

_SMALLEST_JOB, _LARGEST_UNIT = 12, 20  # draws; a unit is one of an API's weight
_DRAWS_A_SECOND = 100  # of one core, to size the jobs of a short search
_SECONDS_A_CALL = 20  # of Python
_MOST_ON_A_DEVICE = 4  # pairs of workers, each of which holds some of its memory
_LOST = "some draws were left out: they crash or hang the Python side"


@dataclass(frozen=True)
class SearchResult:
    run: Run
    groups: list[list[Counterexample]]  # of one cause each
    seconds: float


def labels_of(names: Sequence[str]) -> list[str]:
    """Finds the APIs for some names.

    Each is a tracker's label, an end of one such as `Conv2d`, or a namespace.
    """
    chosen = []
    for name in names:
        wanted = name.strip().replace(".", "::").replace("torch::nn::functional", "F")
        wanted = wanted.removesuffix("::")
        part = f"::{wanted}::"
        alike = [label for label in catalogue() if part.lower() in f"::{label}::".lower()]
        found = [label for label in alike if part in f"::{label}::"] or alike
        if not found:
            ends = {label.rpartition("::")[2]: label for label in catalogue()}
            close = difflib.get_close_matches(wanted.rpartition("::")[2], ends, 1)
            hint = f" Is it {ends[close[0]]}?" if close else ""
            raise ParityError(f"No API is named {name!r}.{hint}")
        chosen += found
    return list(dict.fromkeys(chosen or catalogue()))


def _fuzzers(names: Sequence[str], log: TextIO, device: str) -> dict[str, Fuzzer]:
    known = bundled_known()
    fuzzers: dict[str, Fuzzer] = {}
    for label in labels_of(names):
        with suppress(AbsentInCpp), isolated(seed_of(label), torch.float32):
            declared = Declaration(label, label, Path(), 0, lambda: fuzzers[label].case, "derived")  # noqa: B023
            fuzzers[label] = Fuzzer(
                catalogue()[label](), Expectation(declared, known, False, device).explain
            )
    if absent := [name for name in names if not fuzzers.keys() & labels_of([name])]:
        if not fuzzers:
            raise ParityError(f"C++ has no {', '.join(absent)}, so there is nothing to compare.")
        print(f"explore: left out, since C++ lacks it: {', '.join(absent)}", file=log)
    return fuzzers


def _jobs(
    weights: Mapping[str, int], seed: int, seconds: float | None, draws: int | None
) -> Iterator[SearchJob]:
    """Yields jobs until time or draws run out.

    With `draws` alone, they are the same on any machine.
    """
    deadline = time.monotonic() + (seconds or float("inf"))
    left = draws or float("inf")
    planned = draws or (seconds or 0) * _DRAWS_A_SECOND * cores() / 2
    unit = min(planned / sum(weights.values()), _LARGEST_UNIT)
    for round_number in count():
        for label in Random(f"{seed} {round_number}").sample(list(weights), len(weights)):
            if left <= 0 or time.monotonic() > deadline:
                return
            size = int(min(max(unit * weights[label], _SMALLEST_JOB), left))
            yield SearchJob(label, seed_of(f"{seed} {round_number} {label}"), size)
            left -= size


def _run_job(
    fuzzers: Mapping[str, Fuzzer], own_rig: Callable[[], Rig], numbered: tuple[int, SearchJob]
) -> JobResult:
    (_, job), rig = numbered, own_rig()
    worker = rig.worker
    worker.stop()  # the last job may have damaged its memory
    try:
        with isolated(job.seed, torch.float32), running_on(worker.device):
            return fuzzers[job.label].run(job, rig)
    except Exception as error:
        worker.abandon()
        frames = [] if isinstance(error, ParityError) else traceback.format_tb(error.__traceback__)
        return JobResult(error=f"{type(error).__name__}: {error}\n{''.join(frames[-2:])}".rstrip())


def _result(
    label: str,
    device: str,
    parts: Sequence[JobResult | None],
    counterexamples: Sequence[Counterexample],
) -> Result:
    done = [part for part in parts if part]
    known = {cause: seen for part in reversed(done) for cause, seen in part.known.items()}
    differences = (
        *(item for found in counterexamples for item in found.differences),
        *(known[c] for c in sorted(known)),
    )
    message = next((part.error for part in done if part.error), "")
    samples = sum(part.samples for part in done)
    notes = sorted({note for part in done for note in part.notes})
    if None in parts:
        notes.append(_LOST)
    status: Status
    if message:
        status = "error"
    elif differences:
        status = "crash" if any(item.is_fatal for item in differences) else "differ"
    else:
        status = "agree" if samples else "skipped"
    return Result(
        test_name(label).replace("test_", "explore_", 1),
        label,
        device,
        status,
        expected=not (counterexamples or message),
        samples=samples,
        differences=differences,
        proving_samples=sum(part.proving for part in done),
        differing_samples=sum(part.differing for part in done),
        message="no draw ran on both sides" if status == "skipped" else message,
        notes=tuple(notes),
        source="explore",
        draws=sum(part.draws for part in done),
        valid_draws=sum(part.valid for part in done),
    )


def _gathered(
    ended: Mapping[int, tuple[SearchJob, JobResult | None]], seconds: float, device: str
) -> SearchResult:
    parts: dict[str, list[JobResult | None]] = defaultdict(list)
    groups: dict[tuple[str, ...], dict[str, Counterexample]] = defaultdict(dict)
    for _, (job, result) in sorted(ended.items()):
        parts[job.label].append(result)
        if result:
            for found in result.counterexamples:
                groups[found.cause].setdefault(found.label, found)
    results = []
    for label in sorted(parts):
        own = [group[label] for group in groups.values() if label in group]
        results.append(_result(label, device, parts[label], own))
    return SearchResult(
        Run(str(torch.__version__), tuple(results), assumed_torch=assumed_torch()),
        [list(groups[cause].values()) for cause in sorted(groups)],
        seconds,
    )


def explore(
    names: Sequence[str],
    seed: int,
    seconds: float | None,
    draws: int | None,
    log: TextIO,
    device: str = "cpu",
) -> SearchResult:
    """Searches the named APIs for new differences. Ctrl-C ends it early, with what it has."""
    toolchain, cache = Toolchain.from_environment(), Cache.from_environment()
    if len(devices := chosen_devices(device)) != 1:
        raise ParityError(f"--device takes one device, not {device!r}.")
    load_stand_in(devices)
    require_available(devices)
    [device] = devices
    torch.set_num_threads(usual_threads())
    warnings.simplefilter("ignore")
    with long_lived():
        fuzzers = _fuzzers(names, log, device)
    entries = {
        entry for fuzzer in fuzzers.values() for entry in (fuzzer.case.entry, *fuzzer.case.helpers)
    }
    extension = build(
        {Project(): sorted(entries, key=lambda e: e.symbol)}, toolchain, cache, Progress(log)
    )[Project()]
    if extension.errors or not extension.library:
        problem = extension.shared_error or next(iter(extension.errors.values()))
        raise ParityError(f"An adapter does not build: {problem.splitlines()[0]}")

    new_worker = partial(Worker, extension.library, toolchain.torch_lib, device)
    own_rig = functools.cache(lambda: Rig(Spare(), new_worker()))
    count = cores() if device == "cpu" else min(cores(), _MOST_ON_A_DEVICE)
    forks = Forks(partial(_run_job, fuzzers, own_rig), count, _SECONDS_A_CALL)
    weights = {label: fuzzer.weight for label, fuzzer in fuzzers.items()}
    ended: dict[int, tuple[SearchJob, JobResult | None]] = {}
    started = shown = time.monotonic()
    drawn, causes = 0, set()
    with suppress(KeyboardInterrupt), closing(forks):
        for (number, job), answer in forks.run(enumerate(_jobs(weights, seed, seconds, draws))):
            result = None if isinstance(answer, Death) else answer
            ended[number] = job, result
            if result:
                drawn += result.draws
                causes |= {found.cause for found in result.counterexamples}
            if (now := time.monotonic()) > shown + (1 if log.isatty() else 10):
                text = f"explore: {now - started:.0f} s, {drawn:,} draws, {len(causes)} new"
                print(text, end="\r" if log.isatty() else "\n", file=log, flush=True)
                shown = now
    return _gathered(ended, time.monotonic() - started, device)
