import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

PROJECTS = Path(__file__).parent / "projects"
collect_ignore = ["projects"]
# The fixtures that need a compiler, a browser or a process of pytest.
SLOW = {"runner", "plain", "tiny", "show"}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW & set(getattr(item, "fixturenames", ())):
            item.add_marker("slow")
        if "runner" in getattr(item, "fixturenames", ()):
            item.add_marker("end_to_end")
        if "other_examples" in getattr(item, "fixturenames", ()):
            item.add_marker("long")


@dataclass
class Finished:
    status: int
    output: str
    cases: dict


def short_name(case):
    name = case["id"].removeprefix("test_torch_nn_").removeprefix("functional_")
    return (
        name.removesuffix("_" + case["device"].replace(":", "_"))
        if case["device"] != "cpu"
        else name
    )


class Runner:
    """Runs pytest as a user would, on a cache that all tests share."""

    def __init__(self, root):
        self.root = root
        self.environment = {**os.environ, "PARITY_CACHE_DIR": str(root / "cache"), "COLUMNS": "200"}

    def command(self, *arguments):
        return [sys.executable, "-m", "pytest", "-rN", "--parity-device=cpu", *map(str, arguments)]

    def run(self, folder, *arguments, **environment):
        results = self.root / "results.json"
        results.unlink(missing_ok=True)
        done = subprocess.run(
            self.command(f"--parity-json={results}", *arguments),
            cwd=folder,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        cases = json.loads(results.read_text())["cases"] if results.exists() else []
        return Finished(done.returncode, done.stdout, {short_name(case): case for case in cases})


@pytest.fixture(scope="session")
def runner(tmp_path_factory):
    # Every real build goes through paths with a space and an accent.
    root = tmp_path_factory.mktemp("runs") / "mes modèles"
    shutil.copytree(PROJECTS, root)
    yield Runner(root)
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """For suites without libtorch, which need nothing from the other runner's cache."""
    root = tmp_path_factory.mktemp("plain") / "mes noyaux"
    shutil.copytree(PROJECTS / "buffers", root / "buffers")
    yield Runner(root)
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def buffers(plain):
    return plain.run(plain.root / "buffers", "--parity-record=recorded")


@pytest.fixture(scope="session")
def device():
    return os.environ.get("PARITY_TEST_DEVICE", "stand_in")


@pytest.fixture(scope="session")
def placed(runner, device):
    return runner.run(runner.root / "devices", f"--parity-device={device}")


@pytest.fixture(scope="session")
def checks(runner):
    return runner.run(runner.root / "checks")


@pytest.fixture(scope="session")
def faults(runner, checks):
    """After `checks`, so that it has the precompiled header."""
    return runner.run(runner.root / "faults", "--parity-timeout=8", PARITY_WORKER_MB="800")
