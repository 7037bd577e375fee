"""Every task gets its own answer, whichever process works it out."""

import os
import signal
import subprocess
import time
from contextlib import closing, suppress

import psutil
import pytest

from parity.commands.pytest_run.workers import PythonWorkers
from parity.core.system.forks import Death, Forks, WorkerUnusable, earlier, in_fork
from parity.core.system.spare import Spare
from parity.core.system.watchdog import watchdog


def test_a_crash_costs_its_own_task():
    def work(task):
        return os.kill(os.getpid(), signal.SIGSEGV) if task == 1 else task

    with closing(Forks(work, 2, 0)) as forks:
        answers = dict(forks.run(range(4)))
    assert answers.pop(1).status == -signal.SIGSEGV
    assert answers == {0: 0, 2: 2, 3: 3}


def test_a_crash_that_an_earlier_task_prepared_is_told_to_the_second_attempt():
    seen = []

    def work(task):
        seen.append(task)
        return os.abort() if seen == [0, 1] else earlier.crash and earlier.crash.status

    with closing(Forks(work, 1, 0)) as forks:
        assert dict(forks.run(range(3))) == {0: None, 1: -signal.SIGABRT, 2: None}


@pytest.mark.parametrize("count", [1, 2])
def test_an_interruption_ends_the_worker_and_its_children(count, tmp_path):
    def work(number):
        if number == 0:
            (tmp_path / "child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            time.sleep(0.1)
            os.kill(os.getppid(), signal.SIGUSR1)
            time.sleep(600)
        return number

    previous = signal.signal(signal.SIGUSR1, lambda *_: pytest.fail("interrupted"))
    before = set(psutil.Process().children())
    try:
        with closing(PythonWorkers(work, count, 0, range(4))) as workers:
            with pytest.raises(pytest.fail.Exception):
                workers.answer(0)
            assert set(psutil.Process().children()) == before
            assert [workers.answer(number) for number in (1, 2, 3)] == [1, 2, 3]
    finally:
        signal.signal(signal.SIGUSR1, previous)
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "child").read_text()))
        while child.status() != psutil.STATUS_ZOMBIE:
            assert child.status() != psutil.STATUS_SLEEPING


def test_a_run_that_was_left_gives_no_answer_to_the_next():
    with closing(Forks(lambda seconds: time.sleep(seconds) or seconds, 2, 0)) as forks:
        assert next(forks.run([0, 600])) == (0, 0)
        assert forks.ask(0.01) == 0.01


def test_renewing_drops_the_answers_that_were_worked_out_early():
    state = ["old"]
    with closing(PythonWorkers(lambda _: state[0], 2, 0, range(6))) as workers:
        assert workers.answer(4) == "old"
        state[0] = "new"
        workers.renew()
        assert {workers.answer(number) for number in range(6)} == {"new"}


def test_the_watchdog_ends_only_what_it_watches():
    def watched():
        with watchdog:
            time.sleep(60)

    death = in_fork(watched, 0.05)
    assert isinstance(death, Death) and death.timed_out and "in watched" in death.stack
    assert in_fork(lambda: time.sleep(0.1) or 3, 0.05) == 3


def test_tests_that_run_ahead_keep_their_answers_and_a_rerun_is_fresh():
    with closing(PythonWorkers(lambda n: (n, time.monotonic()), 2, 0, range(6))) as workers:
        answers = [workers.answer(number) for number in range(6)]
        assert [number for number, _ in answers] == list(range(6))
        assert workers.answer(5) > answers[5]


def test_closing_ends_a_fork_that_hangs():
    before = set(psutil.Process().children())
    with closing(Forks(time.sleep, 2, 0)) as forks:
        assert next(forks.run([0, 600])) == (0, None)
    assert set(psutil.Process().children()) == before


def test_an_unusable_worker_is_replaced_by_one_that_knows_why():
    def work(task):
        if task == "hopeless" or task not in earlier.fatal_errors:
            raise WorkerUnusable(task, "it asserts")
        return earlier.fatal_errors[task]

    with closing(Forks(work, 1, 0)) as forks:
        assert dict(forks.run(["one", "hopeless"])) == {
            "one": "it asserts",
            "hopeless": Death(1, "it asserts"),
        }


def test_a_spare_forks_from_its_earlier_state_and_outlives_a_crash(monkeypatch):
    with closing(Spare()) as spare:
        monkeypatch.setenv("SET_LATER", "1")
        assert spare.in_fork(lambda: os.abort(), 5).status == -signal.SIGABRT
        assert spare.in_fork(lambda: "SET_LATER" in os.environ, 5) is False
