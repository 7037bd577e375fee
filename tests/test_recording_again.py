"""A run replaces only its own cases. released/recording_61fecfe is by that release, less runtime/."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from cmake_tools import Replay

from parity.commands.pytest_run.declared_cases import DeclaredCases
from parity.commands.pytest_run.recording import STAGING, Recording
from parity.core.model.case import Entry, Project
from parity.core.model.errors import ParityError
from parity.ports.record import folder as folder_module
from parity.ports.record.assembly import assemble, cases_in, file_name_of, leave, update
from parity.ports.record.case_file import CaseFile
from parity.ports.record.cmake_project import Recorded
from parity.ports.record.folder import MANIFEST, Staging
from parity.ports.record.index import INDEX
from parity.ports.record.merging import Scope

RELEASED = Path(__file__).with_name("released") / "recording_61fecfe"
RUNTIME = Path(__file__).parents[1] / "cpp"
KERNELS = ["doomed", "root", "scale", "whole"]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def stage(root, project, test, source="// one"):
    """Leaves a case as a worker does."""
    module, _, name = test.partition("::")
    (project / module).touch()
    (root / file_name_of(test)).write_text(test)
    entries = (Entry(f"entry_{name}", f"// code of {name}\n"),)
    built = Project(inline_source=source, libtorch=False)
    leave(root, Recorded(test, file_name_of(test), built, entries, project))


def record(project, *tests, source="// one", **seen):
    modules = {module: project / module for module, _, _ in (t.partition("::") for t in tests)}
    with closing(Staging(project / "recorded")) as staging:
        for test in tests:
            stage(staging.root, project, test, source)
        return update(staging, RUNTIME, Scope(modules=modules, **seen))[1]


def names_in(project):
    return sorted(case.name for case, _ in cases_in(project / "recorded"))


@pytest.fixture
def project(tmp_path):
    record(tmp_path, "a.py::one", "a.py::two", "b.py::three")
    return tmp_path


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "project")


def test_a_partial_run_gives_the_bytes_of_a_whole_one(project):
    before = contents(project / "recorded")
    assert len(record(project, "a.py::two").kept) == 2
    assert contents(project / "recorded") == before


def test_a_case_that_was_deleted_or_renamed_goes_with_its_code(project):
    merged = record(project, "a.py::uno", suites={project / "a.py": [["uno", "two"]]})
    assert merged.removed == [("one", "its test module no longer has it")]
    assert names_in(project) == ["three", "two", "uno"]
    assert not any(b"entry_one" in data for data in contents(project / "recorded").values())
    assert len(list(project.glob("recorded/cases/*"))) == 3


@pytest.mark.parametrize("gone", ["b.py", "recorded/cases/three.*"])
def test_a_case_goes_with_its_module_or_its_file(project, gone):
    next(project.glob(gone)).unlink()
    record(project)
    assert names_in(project) == ["one", "two"]


def test_a_case_that_is_not_recorded_stays_only_if_its_test_failed(project):
    module = project / "a.py"
    merged = record(project, unrecorded={(module, "one"): True, (module, "two"): False})
    assert names_in(project) == ["one", "three"] and merged.outdated == ["one"]


def test_no_run_leaves_a_recording_empty(project):
    with pytest.raises(ParityError, match="No case could be recorded"):
        record(project, suites={project / "a.py": [], project / "b.py": []})
    assert len(names_in(project)) == 3


def test_the_cases_that_stay_follow_their_suite(project):
    record(project, "a.py::one", source="// new", suites={project / "a.py": [["one", "two"]]})
    is_new = {c.name: "// new" in program.preamble for c, program in cases_in(project / "recorded")}
    assert is_new == {"one": True, "two": True, "three": False}


def test_a_case_is_the_same_under_another_rootdir(project):
    before = contents(project / "recorded")
    with closing(Staging(project / "recorded")) as staging:
        (project / "top").mkdir()
        stage(staging.root, project, "top/a.py::one")
        update(staging, RUNTIME, Scope(modules={"top/a.py": project / "a.py"}))
    assert contents(project / "recorded").keys() == before.keys()


def test_two_runs_at_once_keep_each_others_cases(project):
    with closing(Staging(project / "recorded")) as slower:
        stage(slower.root, project, "c.py::four")
        record(project, "d.py::five")
        update(slower, RUNTIME, Scope(modules={"c.py": project / "c.py"}))
    assert names_in(project) == ["five", "four", "one", "three", "two"]


def test_a_reproducer_does_not_replace_a_recording(project):
    with closing(Staging(project / "recorded")) as staging:
        stage(staging.root, project, "::one")
        with pytest.raises(ParityError, match="holds a recording"):
            assemble(staging, RUNTIME, copies_sources=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{", "<<<<<<< HEAD\n{", "line 1"),
        ('"format": 1', '"format": 2', "it is in format 2"),
        ('"file": "', '"file": "../', r"cases\[0\].file"),
    ],
)
def test_a_damaged_index_is_refused(project, old, new, message):
    index = project / "recorded" / INDEX
    index.write_text(index.read_text().replace(old, new, 1))
    with pytest.raises(ParityError, match=f"{INDEX} cannot be read: .*{message}.* Restore it"):
        record(project, "a.py::one")


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_a_released_recording_opens_whole(released, start, end):
    before = contents(released / "recorded")
    for name, data in before.items():
        if not name.startswith("cases/"):
            (released / "recorded" / name).write_bytes(start + data.replace(b"\n", end))
    record(released, "z_cases.py::added")
    after = contents(released / "recorded")
    assert after["CMakeLists.txt"].startswith(before.pop("CMakeLists.txt"))
    del before[MANIFEST]
    assert {name: after[name] for name in before} == before
    modules = {case.module for case, _ in cases_in(released / "recorded")}
    assert modules == {"c_cases.py", "kernel_cases.py", "z_cases.py"}


def test_a_released_case_goes_if_a_search_of_its_folder_finds_no_module(released):
    (released / "kernel_cases.py").unlink()
    assert not record(released, "z.py::added").removed
    assert len(record(released, "z.py::added", folders=[released]).removed) == len(KERNELS)
    assert names_in(released) == ["added", "whole"]


def test_a_released_case_whose_line_is_not_found_is_not_lost(released):
    file = released / "recorded" / "CMakeLists.txt"
    file.write_text(file.read_text().replace('(suite_2 "scale"', '(\n  suite_2 "scale"'))
    with pytest.raises(ParityError, match=r"lacks the line .* for cases/scale"):
        record(released, "z.py::added")


def test_a_rerun_of_failures_keeps_a_released_recording_working(plain):
    project = shutil.copytree(RELEASED, plain.root / "released")

    def edit(name, old, new):
        assert old in (project / name).read_text()
        (project / name).write_text((project / name).read_text().replace(old, new))

    edit("kernels.h", "*= 2", "*= 3")
    edit("kernel_cases.py", "mul_(2)", "mul_(3)")
    edit("kernels.h", "inline int doomed", "// ")
    edit("kernel_cases.py", 'suite.function("doomed"', "# ")
    failures = project / ".pytest_cache" / "v" / "cache" / "lastfailed"
    failures.parent.mkdir(parents=True)
    failures.write_text('{"kernel_cases.py::scale": true}')
    run = plain.run(project, "--lf", "--parity-record=recorded")
    assert run.status == 0 and list(run.cases) == ["scale"], run.output
    assert "doomed: removed, since its test module no longer has it" in run.output
    assert "Recorded 1 case in recorded.\nKept 3 cases from earlier runs." in run.output

    edit("times.c", "FACTOR * n", "FACTOR + n")
    results = Replay(project / "recorded", project / "build").results()
    assert {name: status for name, (status, _) in results.items()} == {
        "scale": "run",
        "root": "run",
        "kernel_cases.py::whole": "run",
        "c_cases.py::whole": "fail",
    }


SUITE = """
import parity, pytest

def made(*names):
    suite = parity.Suite()
    for name in names:
        suite.function(name, python=abs, cpp="abs", inputs=[(1,)])
    return suite
"""


@pytest.mark.parametrize(
    ("arguments", "whole"),
    [
        ([], "ace"),
        (["-k", "one"], "ace"),
        (["--deselect", "a_cases.py::one"], "ace"),
        (["a_cases.py::one"], "a"),
        (["--lf"], "a"),
        (["c_cases.py::four"], ""),  # its class is not collected
    ],
)
def test_a_module_tells_its_cases_only_if_it_was_collected_whole(
    tmp_path, monkeypatch, arguments, whole
):
    modules = {
        "a": "suite = made('one', 'two')",
        "b": "suite = made('three')\nraise ImportError",
        "c": "suite = made('four')\nclass TestMore:\n    suite = made('five')",
        "d": "pytest.skip(allow_module_level=True)",
    }
    for name, text in modules.items():
        (tmp_path / f"{name}_cases.py").write_text(SUITE + text)
    (tmp_path / "e_cases.py").touch()
    shutil.copy(RELEASED / "pytest.ini", tmp_path)
    failures = tmp_path / ".pytest_cache" / "v" / "cache" / "lastfailed"
    failures.parent.mkdir(parents=True)
    failures.write_text('{"a_cases.py::one": true}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    declared = DeclaredCases()
    pytest.main(["--collect-only", "--parity-device=cpu", *arguments], plugins=[declared])
    for name in "abcde":
        sys.modules.pop(f"{name}_cases", None)
    names = {"a": [["one", "two"]], "c": [["four"], ["five"]], "e": []}
    assert declared.suites() == {tmp_path / f"{name}_cases.py": names[name] for name in whole}


def finish(project, outcome, recording, message=""):
    """Ends a run that has recorded `one`, and in which `two` has ended so. Returns its status."""
    cleanups, session = [], SimpleNamespace(exitstatus=0, shouldfail=False, shouldstop=False)
    config = SimpleNamespace(
        invocation_params=SimpleNamespace(dir=project),
        option=SimpleNamespace(parity_record="recorded"),
        pluginmanager=SimpleNamespace(register=lambda _: None),
        args=[],
        stash={},
        add_cleanup=cleanups.append,
    )
    plugin = Recording(config)
    stage(config.stash[STAGING], project, "a.py::one", "// new")
    extra = {
        "parity": {"result": {"id": "two", "recording": recording, "message": message}},
        "parity_case": (str(project / "a.py"), "two"),
    }
    if outcome == "xfailed":
        outcome, extra["wasxfail"] = "skipped", ""
    report = pytest.TestReport("a.py::two", ("", 0, ""), {}, outcome, None, "call", **extra)
    plugin.pytest_runtest_logreport(report)
    plugin.pytest_sessionfinish(session)
    cleanups.pop()()
    return session.exitstatus


@pytest.mark.parametrize(
    ("outcome", "stays"),
    [("passed", False), ("xfailed", False), ("skipped", True), ("failed", True)],
)
def test_what_becomes_of_a_case_that_ran_and_was_not_recorded(project, outcome, stays):
    assert finish(project, outcome, "not recorded: so it is") == 0
    assert ("two" in names_in(project)) == stays


def test_a_worker_that_meets_a_full_disk_leaves_the_recording_as_it_was(project):
    before, full = contents(project), os.strerror(errno.ENOSPC)
    with pytest.raises(ParityError, match="cannot be written"):
        CaseFile().save(project / "gone" / "case", {})
    assert finish(project, "passed", f"not recorded: a file cannot be written: {full}") != 0
    assert finish(project, "failed", "not recorded: the case is faulty", full) != 0
    assert contents(project) == before


WRITES = [
    *((Path, name) for name in ("write_bytes", "write_text", "rename", "replace")),
    *((os, name) for name in ("mkdir", "link", "fsync")),
    (folder_module, "exchange"),
]


def record_with_a_hitch(project, has_exchange, writes, hitch):
    """Records one more case, with `hitch` ahead of each write but the first so many."""
    runtime, made = project / "runtime", count()
    for part in ("core", "plain", "replay", "include/parity"):
        (runtime / part).mkdir(parents=True, exist_ok=True)

    def write(function, *arguments, **keywords):
        if next(made) >= writes:
            hitch()
        return function(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        if not has_exchange:
            patch.setattr(folder_module, "exchange", lambda *_: False)
        for owner, name in WRITES:
            real = getattr(owner, name)
            patch.setattr(owner, name, lambda *given, real=real, **k: write(real, *given, **k))
        with closing(Staging(project / "recorded")) as staging:
            (staging.root / "case").touch()
            leave(staging.root, Recorded("a.py::four", "case", Project(libtorch=False), (), None))
            update(staging, runtime, Scope(modules={"a.py": project / "a.py"}))


@pytest.mark.parametrize("has_exchange", [True, False])
def test_a_disk_that_fills_at_any_write_leaves_the_recording_whole(project, has_exchange):
    def fill():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (project / "recorded" / "notes.txt").write_text("mine")
    before = contents(project)
    for writes in count():
        try:
            record_with_a_hitch(project, has_exchange, writes, fill)
            break
        except ParityError as error:
            assert "No space left" in str(error)
        if not has_exchange:  # so even the way back may have failed, and the next run takes it
            Staging(project / "recorded").close()
        assert contents(project) == before
    assert writes > 20 and "four" in names_in(project)


@pytest.mark.parametrize("has_exchange", [True, False])
def test_the_next_run_clears_up_after_one_that_was_killed_at_any_write(project, has_exchange):
    def copy_all():
        # A killed run leaves just these files, and none of its locks.
        copies.append(project.with_name(f"{project.name}_{len(copies)}"))
        subprocess.run(["cp", "-a", project, copies[-1]], check=True)

    (project / "recorded" / "notes.txt").write_text("mine")
    before, copies = contents(project), []
    record_with_a_hitch(project, has_exchange, 0, copy_all)
    assert all((copy / "recorded").exists() for copy in copies) == has_exchange
    for copy in copies:
        Staging(copy / "recorded").close()
        assert contents(copy) == before and not list(copy.glob(".*"))


def test_only_the_staging_folders_of_dead_runs_are_cleared(project):
    for name in ("abcd_123/new", "backup01/cases", "backup02/new", "backup02/notes"):
        (project / f".recorded.{name}").mkdir(parents=True)
    with closing(Staging(project / "recorded")) as live:
        Staging(project / "recorded").close()
        left = {path.name for path in project.glob(".*")}
    assert left == {live.root.name, ".recorded.backup01", ".recorded.backup02"}


def test_a_stranded_recording_is_not_deleted_for_one_that_has_taken_its_place(project):
    stranded = project / ".recorded.abcd_123"
    shutil.copytree(project / "recorded", stranded / "old")
    (stranded / "new").mkdir()
    with pytest.raises(ParityError, match="has left the recording in"):
        Staging(project / "recorded")
    assert contents(stranded / "old") == contents(project / "recorded")
