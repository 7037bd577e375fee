"""`--parity-record`, on projects/buffers: a replay gives the verdicts of the check."""

import json
import shutil
import struct
import subprocess
import sys

import pytest
import torch
from cmake_tools import Replay
from safetensors import safe_open

from parity.core.model.errors import ParityError
from parity.ports.record.folder import MANIFEST, Staging


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def moved(plain, buffers):
    return shutil.copytree(plain.root / "buffers", plain.root / "elsewhere" / "buffers")


@pytest.fixture(scope="module")
def replay(moved):
    return Replay(moved / "recorded", moved / "build")


def test_a_replay_gives_the_verdict_of_each_case(buffers, replay):
    recorded = {n: case for n, case in buffers.cases.items() if case["recording"] == "recorded"}
    wanted = {n: "run" if case["status"] == "agree" else "fail" for n, case in recorded.items()}
    assert {name: status for name, (status, _) in replay.results().items()} == wanted
    assert len(wanted) > 20 and wanted["wrong_tail"] == wanted["wrong_unset"] == "fail"


def test_a_failure_names_the_case_the_output_and_the_size_of_the_error(replay):
    _, text = replay.results()["wrong_result"]
    assert text.startswith("wrong_result differs on cpu\n")
    assert "output: 32 of 32 values differ; worst at [" in text and " budgets)" in text


def test_what_cannot_be_recorded_is_listed_with_its_reason(buffers):
    assert "right_normalized: not recorded: its `normalize` needs Python" in buffers.output
    assert "absent_dtype: not recorded: C++ cannot take its calls" in buffers.output


@pytest.mark.long
def test_recording_again_gives_the_same_bytes_under_xdist_too(plain, buffers):
    folder = plain.root / "buffers"
    before = contents(folder / "recorded")
    (folder / "recorded" / "cases" / "notes.txt").write_bytes(b"mine")
    # This run has to remove the case, which it learns of only from its workers.
    index = json.loads(before["recording.json"])
    cases = index["suites"][0]["cases"]
    cases.append(cases[0] | {"name": "deleted"})
    (folder / "recorded" / "recording.json").write_text(json.dumps(index))
    assert "deleted: removed" in plain.run(folder, "--parity-record=recorded", "-n2").output
    after = contents(folder / "recorded")
    # By luck, this port's own call may agree, and the call that shows its fault is then added.
    [unsteady] = (name for name in before if "wrong_unset" in name)
    assert after == before | {"cases/notes.txt": b"mine", unsteady: after[unsteady]}
    assert not any(str(plain.root).encode() in data for data in before.values())
    assert not list(folder.glob(".recorded*"))


def test_a_case_is_a_safetensors_file(moved):
    [file] = moved.glob("recorded/cases/right_written.*")
    with safe_open(file, "pt") as opened:
        description = json.loads(opened.metadata()["torch-parity"])
        expected = description["steps"][0]["expect"][0]["value"]
        assert description["format"] == 1
        assert opened.get_tensor(expected["tensor"]).dtype == torch.float32


def zeroed(data):
    start = 8 + struct.unpack_from("<Q", data)[0]
    return data[:start].ljust(len(data), b"\0")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "it is cut short"),
        (lambda data: data[:100], "it is cut short"),
        (lambda data: b"", "it is cut short"),
        (zeroed, "it is damaged: the tensor"),
        (lambda data: struct.pack("<Q", 2) + b"{}", "it is not a recording"),
        (
            lambda data: data.replace(b'format\\": 1', b'format\\": 2'),
            "it is in format 2, and this",
        ),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(moved, replay, tmp_path, damage, message):
    replay.results()
    [file], [program] = moved.glob("recorded/cases/right_written.*"), replay.build.glob("*_suite_1")
    (tmp_path / "case").write_bytes(damage(file.read_bytes()))
    done = subprocess.run([program, tmp_path / "case"], capture_output=True, text=True)
    assert done.returncode == 2 and f"cannot be replayed: {message}" in done.stderr


@pytest.mark.long
def test_a_reproducer_has_one_small_call_and_a_copy_of_the_sources(plain, buffers, tmp_path):
    command = [sys.executable, "-m", "parity", "repro", "buffers/test_buffers.py::wrong_result"]
    subprocess.run([*command, "--out", "sent"], cwd=plain.root, env=plain.environment, check=True)
    received = shutil.move(plain.root / "sent", tmp_path / "received")
    [(status, text)] = Replay(received, tmp_path / "build").results().values()
    assert status == "fail" and "output: 1 of 1 values differ" in text
    assert "wrong_result differs on cpu" in (received / "README.md").read_text()


def staged(folder, **files):
    staging = Staging(folder)
    for name, text in files.items():
        (staging.new / name).write_text(text)
    return staging


def test_only_our_own_files_are_replaced(tmp_path):
    folder = tmp_path / "recorded"
    staged(folder, old="1", both="1").publish()
    (folder / "build" / "empty").mkdir(parents=True)
    (folder / "build" / "mine").write_text("3")
    (folder / "link").symlink_to(tmp_path)
    staged(folder, new="2", both="2").publish()
    assert {path.name for path in folder.iterdir()} == {"new", "both", "build", "link", MANIFEST}
    assert (folder / "build" / "mine").read_text() == "3" and (folder / "build" / "empty").is_dir()
    assert (folder / "both").read_text() == "2" and (folder / "link").is_symlink()


def test_a_folder_stays_whole_if_a_file_of_the_users_is_in_the_way(tmp_path):
    folder = tmp_path / "recorded"
    staged(folder, old="1").publish()
    (folder / "new").write_text("mine")
    before = contents(folder)
    with pytest.raises(ParityError, match="new is not from a recording"):
        staged(folder, new="2").publish()
    assert contents(folder) == before


def test_a_project_of_the_users_is_refused_at_once(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ParityError, match="current folder"):
        patch.chdir(tmp_path)
        Staging(tmp_path)
    (tmp_path / "CMakeLists.txt").touch()
    with pytest.raises(ParityError, match=r"CMakeLists\.txt is not from a recording"):
        Staging(tmp_path)
