"""End to end, on projects/built: a callable in C++'s place runs in a worker, with no compiler."""

import pytest


@pytest.fixture(scope="module")
def built(runner):
    return runner.run(runner.root / "built", "--parity-timeout=15", CXX="no-compiler")


def test_a_crash_or_a_hang_costs_one_case(built):
    assert {name: case["status"] for name, case in built.cases.items()} == {
        "right_operator": "agree",
        "lost_crash": "crash",
        "lost_hang": "timeout",
        "lost_varied": "crash",
        "noted_crash": "agree",
        "right_large": "agree",
    }, built.output
    assert built.cases["lost_crash"]["differences"][0]["detail"] == "C++ crashes with SIGSEGV"
    assert "`args[0]` transposed" in str(built.cases["noted_crash"]["notes"])


def test_what_opcheck_finds_is_noted(built):
    [note] = [note for note in built.cases["right_operator"]["notes"] if "test_faketensor" in note]
    assert note.startswith("opcheck, ")
