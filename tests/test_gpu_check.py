"""The steps of `make gpu-check`, with a shell script in the place of Python."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON = """#!/bin/sh
echo "$@"
case "$*" in
  *"$FAILS"*) exit 1 ;;
  *"$HANGS"*) exec sleep 60 ;;
esac
for word in "$@"; do
  case $word in --parity-json=*) touch "${word#*=}" ;; esac
done
"""


@pytest.fixture
def results(tmp_path):
    return tmp_path / "my results"


@pytest.fixture
def gpu_check(tmp_path, results):
    (tmp_path / "scripts").mkdir()
    for name in ("Makefile", "scripts/gpu_check.sh"):
        shutil.copy(ROOT / name, tmp_path / name)
    (python := tmp_path / "python").write_text(PYTHON)
    python.chmod(0o755)

    def run(steps, **variables):
        command = ["make", "gpu-check", f"PYTHON={python}", f"RESULTS={results}", f"STEPS={steps}"]
        unset = {"FAILS": "no such word", "HANGS": "no such word", "MAKEFLAGS": ""}
        environment = os.environ | unset | variables
        return subprocess.run(
            [*command, "DEVICE=cuda"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_each_step_adds_its_results_to_the_folder(gpu_check, results):
    results.mkdir()
    (results / "notes.txt").touch()
    assert [gpu_check(step).returncode for step in ("dicts", "examples report")] == [0, 0]
    names = {"notes.txt", "dicts.log", "dicts.json", "examples.log", "examples.json", "report.log"}
    assert {path.name for path in results.iterdir()} == names
    assert f"{results}/dicts.json {results}/examples.json" in (results / "report.log").read_text()


def test_a_step_that_fails_or_overruns_stops_no_other(gpu_check, results):
    results.mkdir()
    (results / "examples.json").touch()
    done = gpu_check("", FAILS="pytest examples", HANGS="parity explore", STEP_SECONDS="1")
    assert done.returncode and "failed: examples explore (stopped after 1 s)" in done.stdout
    assert (results / "report.log").exists() and not (results / "examples.json").exists()


def test_a_misspelt_step_is_refused(gpu_check):
    done = gpu_check("dicts exmaples")
    assert done.returncode and "no step exmaples" in done.stderr
