"""Runs CMake and ctest as a team's CI would."""

import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import cmake
import ninja
import torch

TORCH = f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}"
_TOOLS = ("c++", "cc", "as", "ld", "ar", "ranlib", "sh", "uname")


def run(program, *arguments, **options):
    command = [Path(cmake.CMAKE_BIN_DIR, program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)


def configure(source, build, *settings, **options):
    generator = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja.BIN_DIR}/ninja"]
    done = run("cmake", "-S", source, "-B", build, *generator, *settings, **options)
    assert done.returncode == 0, done.stdout + done.stderr


class Replay:
    """A build of a recording, with only the compiler's tools on the path."""

    def __init__(self, source, build, *settings):
        self.build, tools = build, build / "path"
        tools.mkdir(parents=True)
        for name in _TOOLS:
            (tools / name).symlink_to(shutil.which(name))
        self._options = {"env": {"PATH": str(tools)}}
        configure(source, build, *settings, **self._options)

    def results(self):
        """Each test's status, which is `run`, `fail` or `notrun`, and what it printed."""
        built = run("cmake", "--build", self.build, "--parallel", 2, **self._options)
        assert built.returncode == 0, built.stdout[-3000:]
        report = self.build / "results.xml"
        done = run("ctest", "--test-dir", self.build, "--output-junit", report, **self._options)
        cases = list(ET.parse(report).iter("testcase"))
        assert bool(done.returncode) == any(case.get("status") == "fail" for case in cases)
        return {c.get("name"): (c.get("status"), c.findtext("system-out")) for c in cases}
