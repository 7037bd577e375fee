"""Fills wheels/ with what torch-parity needs besides torch, for a machine with no network."""

import argparse
import platform
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement

FOLDER = Path(__file__).parents[1] / "wheels"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="such as 3.12")
    version = parser.parse_args().python
    wanted = [
        f"{needed.name}{needed.specifier}"
        for needed in map(Requirement, requires("torch-parity") or ())
        if needed.name != "torch"
        and (not needed.marker or needed.marker.evaluate({"python_version": version, "extra": ""}))
    ]
    tags = ("manylinux_2_28", "manylinux_2_17", "manylinux2014")
    platforms = [f"--platform={tag}_{platform.machine()}" for tag in tags]
    shutil.rmtree(FOLDER, ignore_errors=True)  # two versions of a package cannot be installed
    download = ["download", "--quiet", "--only-binary=:all:", f"--python-version={version}"]
    command = [sys.executable, "-m", "pip", *download, *platforms, f"--dest={FOLDER}", *wanted]
    sys.exit(subprocess.run(command).returncode)


if __name__ == "__main__":
    main()
