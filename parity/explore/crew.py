"""Runs jobs in forked processes, and replaces one that a kernel crashes or hangs."""

from __future__ import annotations

import faulthandler
import multiprocessing
import resource
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from parity.explore.hunt import Findings, Job

# Opens what a process needs, and gives the function that runs a job in it.
Workplace = Callable[[], AbstractContextManager[Callable[[Job], Findings]]]

_SECONDS_A_JOB = 180


def _serve(workplace: Workplace, connection: Connection, others: list[Connection]) -> None:
    for other in others:  # or this process would not notice the end of its parent
        other.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with workplace() as run, suppress(EOFError, BrokenPipeError):
        while True:
            connection.send(run(connection.recv()))


@dataclass
class _Hand:
    process: BaseProcess
    job: tuple[int, Job] | None = None
    deadline: float = 0


def run_jobs(
    workplace: Workplace, jobs: Iterator[Job], processes: int
) -> Iterator[tuple[int, Job, Findings | None]]:
    """Each job with its number, as it ends. None stands for a process that was lost."""
    context, numbered = multiprocessing.get_context("fork"), enumerate(jobs)
    hands: dict[Connection, _Hand] = {}

    def dismiss(connection: Connection) -> None:
        process = hands.pop(connection).process
        connection.close()
        process.kill()
        process.join()

    def hire() -> Connection:
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(workplace, theirs, [ours, *hands]))
        process.start()
        theirs.close()
        hands[ours] = _Hand(process)
        return ours

    try:
        while True:
            while sum(bool(hand.job) for hand in hands.values()) < processes and (
                job := next(numbered, None)
            ):
                connection = next((c for c, hand in hands.items() if not hand.job), None) or hire()
                hands[connection].job, hands[connection].deadline = (
                    job,
                    time.monotonic() + _SECONDS_A_JOB,
                )
                connection.send(job[1])
            if not (busy := {c: hand.job for c, hand in hands.items() if hand.job}):
                return
            ready = wait(list(busy), timeout=1)
            for connection, (number, given) in busy.items():
                findings = None
                if connection in ready:
                    with suppress(EOFError, ConnectionError):
                        findings = connection.recv()
                elif time.monotonic() < hands[connection].deadline:
                    continue
                hands[connection].job = None
                if findings is None:
                    dismiss(connection)
                yield number, given, findings
    finally:
        for connection in list(hands):
            dismiss(connection)
