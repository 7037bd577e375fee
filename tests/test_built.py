"""End to end, on projects/built: a callable in C++'s place runs in a worker, with no compiler."""

import pytest


@pytest.fixture(scope="module")
def built(runner):
    return runner.run(runner.root / "built", "--parity-timeout=15", CXX="no-compiler")


def test_a_crash_or_a_hang_costs_one_case(built):
    assert {name: case["status"] for name, case in built.cases.items()} == {
        "wrong_fake": "differ",
        "wrong_strides": "differ",
        "waived": "agree",
        "lost_crash": "crash",
        "lost_hang": "timeout",
        "lost_varied": "crash",
        "lost_by_default": "crash",
        "right_large": "agree",
    }, built.output
    assert built.cases["lost_crash"]["differences"][0]["detail"] == "C++ crashes with SIGSEGV"
    assert "`args[0]` transposed" in built.cases["lost_by_default"]["differences"][0]["variation"]


def test_what_opcheck_finds_fails_unless_it_is_waived(built):
    [difference] = built.cases["wrong_fake"]["differences"]
    assert difference["detail"].startswith("opcheck, test_faketensor")
    assert "1 finding waived by `allow`: 1 opcheck" in built.output


def test_a_fake_kernel_is_checked_on_a_strided_input_too(built):
    [difference] = built.cases["wrong_strides"]["differences"]
    assert difference["check"] == "opcheck" and "transposed" in difference["variation"]
