"""Every task gets its own answer, whichever process works it out."""

import multiprocessing
import os
from contextlib import closing

import pytest

from parity.run.second_lane import SecondLane


@pytest.mark.parametrize("fork_dies", [False, True])
def test_the_lanes_meet_and_lose_no_task(fork_dies):
    caller, has_begun = os.getpid(), multiprocessing.get_context("fork").Event()

    def work(task):
        if os.getpid() != caller:
            has_begun.set()
            if fork_dies:
                os._exit(1)
        return task, os.getpid() == caller

    with closing(SecondLane("abcdef", work)) as lane:
        assert has_begun.wait(60)
        answers = [lane.answer(task) for task in "abcdef"]
        assert lane.answer("f") == ("f", True)  # a rerun is no stale answer
    assert [task for task, _ in answers] == list("abcdef")
    assert answers[-1][1] == fork_dies


def test_closing_ends_a_fork_that_hangs():
    lane = SecondLane("a", lambda _: multiprocessing.Event().wait())
    lane.close()
    assert not multiprocessing.active_children()
