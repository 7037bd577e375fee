"""What the plugin does before, or instead of, a build."""

import os
import subprocess
import sys

import pytest


def test_an_unrelated_run_imports_no_torch(runner, tmp_path):
    test = "import sys\ndef test(): assert 'parity.commands.plugin' in sys.modules and 'torch' not in sys.modules"
    (tmp_path / "test_other.py").write_text(test)
    assert runner.run(tmp_path).status == 0


def test_collecting_compiles_nothing_and_can_print_the_source(runner, tmp_path):
    arguments = [
        "--collect-only",
        "-q",
        "--parity-print-cpp",
        "--parity-device=cpu,cuda",
        "-k",
        "wrong_dim",
    ]
    run = runner.run(
        runner.root / "checks", *arguments, CXX="false", PARITY_CACHE_DIR=str(tmp_path / "c")
    )
    assert run.status == 0 and not (tmp_path / "c").exists()
    assert "test_torch_nn_functional_wrong_dim_cuda\n" in run.output
    assert run.output.count("PARITY_ENTRY") == 1
    assert "  return parity::to_value(F::softmax(i0, 0));\n" in run.output


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ([], {"CXX": "no-such-compiler"}, "`no-such-compiler` was not found"),
        ([], {"PARITY_CACHE_DIR": "/dev/null/cache"}, "set PARITY_CACHE_DIR"),
        (["--parity-device=cpu,tpu"], {}, "names 'tpu'"),
        # Before the build, which would fail with another message.
        (["--parity-json=/dev/null/r.json"], {"CXX": "false"}, "r.json cannot be written"),
    ],
)
def test_a_problem_of_the_machine_is_one_message(runner, arguments, environment, message):
    run = runner.run(runner.root / "checks", "-k", "wrong", *arguments, **environment)
    assert run.status not in (0, 1)
    assert run.output.count(message) == 1 and "Traceback" not in run.output


@pytest.mark.parametrize("xdist", ["installed", "oldest"])
@pytest.mark.parametrize(
    ("devices", "message"),
    [("cpu", "`no-such-compiler` was not found"), ("cpu,tpu", "names 'tpu'")],
)
def test_a_problem_of_the_machine_fails_a_run_under_xdist(runner, xdist, devices, message):
    environment = {"CXX": "no-such-compiler"}
    if xdist == "oldest":
        if not (folder := os.environ.get("OLDEST_XDIST")):
            pytest.skip("OLDEST_XDIST names no folder that holds pytest-xdist 3.5; see .ci/run")
        paths = [folder, os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    arguments = ["-k", "wrong", "-n2", f"--parity-device={devices}"]
    run = runner.run(runner.root / "checks", *arguments, **environment)
    assert xdist == "installed" or "xdist-3.5" in run.output
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert run.output.count(message) == 1 and "Traceback" not in run.output


def test_a_users_suite_imports_none_of_pytorchs_test_code():
    code = (
        "import sys, torch, parity\n"
        "suite = parity.Suite()\n"
        "suite.function('a', python=torch.nn.functional.relu, inputs=[(torch.ones(1),)])\n"
        "suite.add({'module_name': 'ReLU', 'input_size': (1,)})\n"
        "[declared.load() for declared in suite]\n"
        "print('torch.testing._internal.common_utils' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
