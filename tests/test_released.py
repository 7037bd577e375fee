"""The files in released/ were written for, or by, a release. Never regenerate them."""

import json
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from parity.commands.cli import main
from parity.libtorch.known import read_known
from parity.libtorch.tracker_file import read_tracker, render_tracker
from parity.report.results_file import read_results, write_results

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

RELEASED = Path(__file__).with_name("released")
RESULTS = [
    RELEASED / "users_results.json",
    RELEASED / "bundled_results.json",
    RELEASED / "users_results_61fecfe.json",
]


def leaves(value, path=()):
    if not (value and isinstance(value, dict | list | tuple)):
        return {path: list(value) if isinstance(value, tuple) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


@pytest.mark.parametrize("path", RESULTS, ids=lambda path: path.name)
def test_results_open_whole(path, tmp_path):
    write_results(tmp_path / "again.json", read_results(path))
    stored, again = (leaves(json.loads(p.read_bytes())) for p in (path, tmp_path / "again.json"))
    assert {at: again.get(at, "lost") for at in stored} == stored


def test_known_differences_open_whole():
    path = RELEASED / "known_differences.toml"
    stored = leaves(tomllib.loads(path.read_text())["difference"])
    read = leaves(
        [
            asdict(entry) | asdict(entry.cause) | {"cause": entry.cause.text, "torch": entry.torch}
            for entry in read_known(path, "2.13.0")
        ]
    )
    assert {at: read.get(at, "lost") for at in stored} == stored


def test_the_tracker_opens_whole():
    path = RELEASED / "tracker.md"
    lines = path.read_text().splitlines()
    facts = {line for line in lines if line.startswith(("For torch", "- ", "## ")) or "|" in line}
    assert facts and facts <= set(render_tracker(read_tracker(path)).splitlines())


def test_tracker_judges_the_results_as_the_release_did(tmp_path):
    kept = Path(shutil.copy(RELEASED / "tracker.md", tmp_path))
    old = read_tracker(kept)
    for path in (kept, tmp_path / "new.md"):
        assert main(["tracker", str(RESULTS[1]), "--file", str(path)]) == 0
        assert read_tracker(path) == old
    assert main(["tracker", str(RESULTS[0]), "--file", str(kept)]) == 0
    assert read_tracker(kept).rows.items() >= old.rows.items()


@pytest.mark.parametrize("path", RESULTS, ids=lambda path: path.name)
def test_report_and_diff_take_the_results(path, tmp_path, capsys):
    assert main(["report", str(path), "--html", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text()
    assert all(case["id"] in page for case in json.loads(path.read_bytes())["cases"])
    assert main(["diff", str(path), str(path)]) == 0
    assert "0 broke, 0 no longer checked" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("program", "results"), [("users_suite.py", RESULTS[0]), ("users_suite_61fecfe.py", RESULTS[2])]
)
def test_the_users_file_gives_the_same_verdicts(runner, capsys, program, results):
    folder = runner.root / "released"
    folder.mkdir(exist_ok=True)
    shutil.copy(RELEASED / program, folder)
    run = runner.run(folder, program)
    old, new = (
        {case["id"]: (case["status"], case["expected"]) for case in cases}
        for cases in (json.loads(results.read_bytes())["cases"], run.cases.values())
    )
    assert new == old, run.output
    assert main(["diff", str(results), str(runner.root / "results.json")]) == 0, (
        capsys.readouterr().out
    )
