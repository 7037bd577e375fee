"""The command line, and `run`, `cache` and `doctor`."""

import subprocess
import sys

import pytest

from parity.build.compiler.cache import Cache
from parity.commands.cli import main


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARITY_CACHE_DIR", str(tmp_path))


def test_cache_shows_and_clears(tmp_path, capsys):
    cache = Cache.from_environment()
    cache.prepare()
    (tmp_path / "object").write_bytes(bytes(2 << 20))
    with cache.locked():
        cache.publish("key", tmp_path / "object", {})
    assert main(["cache"]) == main(["cache", "--clear"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"{tmp_path}: 1 build products, 2 MB of at most 4096 MB",
        f"{tmp_path}: 0 build products, 0 MB of at most 4096 MB",
    ]


@pytest.mark.parametrize(
    ("compiler", "status", "finding"),
    [
        ("c++", 0, "builds C++20"),
        ("no-such-c++", 1, "apt install g++"),
        ("c++ -nostdinc++", 1, "cannot build"),
        ("c++ -Wl,--dependency-file-is-refused", 1, "binutils 2.35"),
    ],
)
def test_doctor(monkeypatch, capsys, compiler, status, finding):
    monkeypatch.setenv("CXX", compiler)
    assert main(["doctor"]) == status
    assert finding in capsys.readouterr().out


def test_help_imports_no_torch():
    program = "import sys; from parity.commands.cli import main\ntry: main(['explore', '--help'])\nfinally: print('torch' in sys.modules)"
    assert subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    ).stdout.endswith("False\n")


@pytest.mark.parametrize(
    "arguments", [[], ["reprot"], ["explore", "--seconds=0"], ["diff", "one.json"]]
)
def test_a_wrong_command_line_gets_one_line(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explore", "relu", "--json=/dev/null/r.json"], "r.json cannot be written"),
        (["explore", "relu", "--json=."], "it is a folder"),
        (["explore", "RMSNorm"], "C++ has no RMSNorm,"),
        (["tracker", "--file=/dev/null/t.md"], "t.md cannot be written"),
    ],
)
def test_a_long_command_refuses_before_it_starts(arguments, message, runner):
    command = [sys.executable, "-m", "parity", *arguments]
    done = subprocess.run(
        command, env=runner.environment | {"CXX": "false"}, capture_output=True, text=True
    )
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert message in line


def test_explore_names_an_absent_api_and_goes_on(runner):
    command = [sys.executable, "-m", "parity", "explore", "relu", "RMSNorm"]
    done = subprocess.run(
        command, env=runner.environment | {"CXX": "false"}, capture_output=True, text=True
    )
    assert done.stderr.startswith("explore: left out, since C++ lacks it: RMSNorm\n")


@pytest.mark.long
def test_run_hands_its_arguments_to_pytest_and_ignores_the_folders_settings(
    runner, faults, tmp_path
):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    command = [
        sys.executable,
        "-m",
        "parity",
        "run",
        "-q",
        "-k",
        "functional_softsign",
        "--parity-device=cpu",
        "--parity-json=r.json",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=runner.environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "F::softsign" in (tmp_path / "r.json").read_text()
