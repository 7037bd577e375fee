"""Reproducers: their text, and for a few, that they build and show the difference."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from expecttest import assert_expected_inline

from benchmarks.reproduce import first_difference, run_both

CASES = {"conv": "conv-same-padding-order", "curve": "checks/test_checks.py::curve"}


def repro(runner, case, folder):
    command = [sys.executable, "-m", "parity", "repro", case, "--out", folder]
    return subprocess.run(
        command, cwd=runner.root, env=runner.environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def written(runner, checks):
    for name, case in CASES.items():
        assert (done := repro(runner, case, f"repro/{name}")).returncode == 0, done.stderr
    return runner.root / "repro"


@pytest.mark.long
def test_both_programs_run_and_print_other_values(written):
    with ThreadPoolExecutor(2) as pool:
        conv, curve = pool.map(run_both, (written / name for name in CASES))
    assert "fails" not in "".join(conv) and first_difference(*conv)
    rates = [[line.split()[1] for line in side.splitlines()] for side in curve]
    assert rates == [["1", "0.5", "0.5", "0.25"], ["1", "1", "0.5", "0.5"]]


def test_equal_numbers_are_no_proof():
    assert first_difference("x: float32[2] 0.1 nan", "x: float32[2] 0.100000001 -nan") is None
    assert first_difference("x: float32[1] 1", "x: float64[1] 1")


def test_the_cpp_is_plain_and_spells_out_its_options(written):
    assert_expected_inline(
        (written / "curve" / "main.cpp").read_text().partition("int main() {\n")[2],
        """\
  std::setbuf(stdout, nullptr);
  torch::optim::SGD optimizer({torch::zeros(1)}, 1.0);
  using Scheduler = torch::optim::StepLR;
  auto scheduler = std::make_unique<Scheduler>(optimizer, /*step_size=*/2, /*gamma=*/0.5);
  optimizer.step();
  const auto rates = [&]() {
    std::vector<double> found;
    for (auto& group : optimizer.param_groups()) found.push_back(group.options().get_lr());
    return found;
  };
  const auto step = [&](const std::vector<double>& metrics) {
    std::vector<std::vector<double>> curve;
    for ([[maybe_unused]] const double metric : metrics) {
      scheduler->step();
      curve.push_back(rates());
    }
    return curve;
  };
  show("step", step(/*metrics=*/{0, 0, 0, 0}));
}
""",
    )
    conv = (written / "conv" / "main.cpp").read_text()
    assert ".padding(torch::kSame)" in conv and "parity" not in conv


def test_the_issue_has_both_results_the_cause_and_the_versions(written):
    issue = (written / "curve" / "issue.md").read_text()
    assert all(text in issue for text in ("Python 0.5, C++ 1.0", "one step late", "- torch 2."))


@pytest.mark.parametrize(
    ("case", "folder", "message"),
    [
        ("F::rleu", "new", "Is it F::relu?"),
        ("checks/test_checks.py::soft", "new", "nothing to reproduce"),
        ("F::dropout2d", "repro/conv", "exists already"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(runner, written, case, folder, message):
    done = repro(runner, case, folder)
    assert (done.returncode, message in done.stderr.splitlines()[-1]) == (2, True), done.stderr
    assert not (runner.root / "new").exists()
