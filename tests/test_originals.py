"""End to end, on projects/originals: a Python side that dies costs one case."""

import re
import subprocess
import time

import pytest


@pytest.fixture(scope="module")
def originals(runner, faults):
    return runner.run(runner.root / "originals", "--parity-timeout=3", "-rP")


@pytest.mark.parametrize(
    ("name", "status", "detail"),
    [
        (
            "hangs",
            "timeout",
            r"did not finish a call in 3 s .*\nin original, at .*test_originals.py:\d+",
        ),
        ("hangs_in_c", "timeout", "did not finish a call in 3 s"),
        ("segfaults", "crash", r"crashes with SIGSEGV\n.*\nin original, at"),
        ("exits", "crash", "exits with status 0"),
        ("exits_politely", "crash", "exits with status 0"),
        ("is_killed", "crash", "crashes with SIGKILL"),
    ],
)
def test_an_original_that_dies_is_a_result(originals, name, status, detail):
    case = originals.cases[name]
    [difference] = case["differences"]
    assert (case["status"], case["expected"], difference["side"]) == (status, False, "Python")
    assert re.match(f"Python {detail}", difference["detail"]), difference["detail"]
    assert re.search(f"{name} (crashes|times out) in Python", originals.output)
    assert originals.status == 1


@pytest.mark.parametrize("name", ["uses_threads", "stops", "sees_a_change"])
def test_the_other_cases_go_on_and_take_no_blame(originals, name):
    assert originals.cases[name]["status"] == "agree", originals.cases[name]


@pytest.mark.parametrize(
    ("name", "side"), [("after_a_thread", "C++"), ("after_a_python_thread", "Python")]
)
def test_a_crash_that_a_fresh_worker_does_not_show_is_unproven(originals, name, side):
    case = originals.cases[name]
    assert (case["status"], case["expected"]) == ("unproven", False)
    assert case["message"].startswith(f"{side} crashed once, but not again in a fresh worker")


def test_an_original_may_print_and_skip(originals):
    assert "said by the original" in originals.output
    assert "skips" not in originals.cases and "1 skipped" in originals.output


def debug(runner, *arguments, pause=0):
    process = subprocess.Popen(
        runner.command(*arguments),
        cwd=runner.root / "originals",
        env=runner.environment | {"STOP": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    while "(Pdb)" not in (line := process.stdout.readline()) and not line.startswith("->"):
        assert line
    time.sleep(pause)
    return process.communicate("p 'seen ' + how\nc\n", timeout=120)[0], process.returncode


def test_a_breakpoint_stops_in_the_original_for_longer_than_the_timeout(runner, originals):
    output, status = debug(runner, "-k", "stops", "--parity-timeout=2", pause=3)
    assert ("'seen stops'" in output, status) == (True, 0), output


def test_pdb_opens_where_the_original_raised(runner, originals):
    output, status = debug(runner, "-k", "raises", "--pdb")
    assert ("'seen raises'" in output, status) == (True, 1), output
