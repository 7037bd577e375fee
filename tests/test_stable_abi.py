"""End to end, on projects/stable_abi, whose flag shares no precompiled header with other tests."""

import pytest


@pytest.mark.long
def test_a_port_may_keep_to_the_stable_abi(runner):
    done = runner.run(runner.root / "stable_abi")
    assert len(done.cases) == 7, done.output
    for name, case in done.cases.items():
        assert case["status"] == ("agree" if name.startswith("right") else "differ"), done.output
