"""End to end, with libtorch: the CMake example is checked, recorded, and replayed in its own build."""

import shutil
from pathlib import Path

import pytest
from cmake_tools import TORCH, Replay, configure

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def project(runner, faults):
    root = runner.root / "team"
    shutil.copytree(EXAMPLES / "cmake_project", root, ignore=shutil.ignore_patterns("build"))
    shutil.copytree(EXAMPLES / "c_kernel", root / "c_kernel")
    configure(root, root / "build", TORCH)
    return root


@pytest.mark.long
def test_an_edit_changes_the_verdict_of_the_check_and_of_the_replay(runner, project):
    right = runner.run(project, "--parity-record=recorded")
    assert right.status == 0 and "Recorded 2 cases in recorded." in right.output, right.output
    replay = Replay(project, project / "ci", TORCH)
    assert {n: status for n, (status, _) in replay.results().items()} == {
        "norm": "run",
        "rmsnorm": "run",
    }

    for name, right_code, fault in (
        ("src/math.cpp", "squares / width", "squares / (width - 1)"),
        ("c_kernel/rmsnorm.c", "1e-5f", "1e-3f"),
    ):
        (project / name).write_text((project / name).read_text().replace(right_code, fault))
    assert runner.run(project, "test_acme.py").cases["norm"]["status"] == "differ"
    results = replay.results()
    assert [status for status, _ in results.values()] == ["fail"] * 2
    assert "output: 512 of 512 values differ" in results["norm"][1]
