"""Drives one `torch-parity watch` through what happens in a day of editing."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest
from cmake_tools import configure

from parity.commands.watch.files import Watched
from parity.commands.watch.messages import Report
from parity.commands.watch.verdicts import Verdicts

FILES = {
    "scale.h": '#include "factor.h"\nint scale(int n);\n',
    "factor.h": "#define FACTOR 2\n",
    "scale.c": '#include "scale.h"\nint scale(int n) { return n * FACTOR; }\n',
    "model.py": "def scale(n):\n    return n * 2\n",
    "limit.txt": "3",
    "test_scale.py": """import parity
from model import scale

suite = parity.Suite(cpp=["scale.h", "scale.c"], libtorch=False)
suite.function("scale", python=scale, cpp="scale", inputs=[(3,)])
""",
    "test_plain.py": """import time
from pathlib import Path


def test_limit():
    print("RUNNING", flush=True)
    limit = Path("limit.txt").read_text()
    time.sleep(0)
    assert limit == "3"
""",
}
SCALE, LIMIT = "test_scale.py::scale", "test_plain.py::test_limit"


class Watch:
    def __init__(self, folder, environment):
        self.folder, self._lines = folder, queue.Queue()
        self.process = psutil.Popen(
            [sys.executable, "-m", "parity", "watch", "-s", "--parity-device=cpu"],
            cwd=folder,
            env={name: v for name, v in environment.items() if name != "PYTHONDONTWRITEBYTECODE"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        threading.Thread(target=lambda: list(map(self._lines.put, self.process.stdout))).start()

    def until(self, text="Waiting for a save"):
        output = ""
        while text not in output:
            try:
                output += self._lines.get(timeout=120)
            except queue.Empty:
                pytest.fail(f"{text!r} did not come after:\n{output}")
        return output

    def save(self, name, old="", new=""):
        """The file as it was at first, but for that."""
        assert old in FILES[name]
        (self.folder / name).write_text(FILES[name].replace(old, new))

    def after(self, *edit):
        self.save(*edit)
        return self.until()

    def mended(self, name):
        assert "watch: 2 passed." in (output := self.after(name)), output


@pytest.fixture(scope="module")
def watch(plain):
    (folder := plain.root / "watched").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    watch = Watch(folder, plain.environment)
    try:
        assert "watch: 2 passed." in watch.until()
        yield watch
    finally:
        with suppress(psutil.NoSuchProcess):
            watch.process.terminate()
        watch.process.wait(20)


def test_an_edit_of_the_same_size_and_time_is_not_hidden_by_bytecode(watch):
    before = (path := watch.folder / "model.py").stat()
    watch.save("model.py", "2", "3")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"watch: broken: {SCALE}\nwatch: 1 failed, 1 passed." in watch.until()
    output = watch.after("model.py")
    assert f"watch: fixed: {SCALE}\nwatch: 2 passed." in output
    assert "\n.RUNNING" in output  # the failure ran first


def test_a_header_that_only_the_compiler_knows_affects_only_its_suite(watch):
    output = watch.after("factor.h", "2", "5")
    assert f"broken: {SCALE}" in output and "Python 6, C++ 15" in output and "RUNNING" not in output
    assert f"still failing: {SCALE}" in watch.after("factor.h", "2", "4")
    watch.mended("factor.h")


def test_data_that_a_test_reads(watch):
    assert f"broken: {LIMIT}" in watch.after("limit.txt", "3", "4")
    watch.mended("limit.txt")


def test_an_unchanged_save_runs_nothing_and_one_by_renaming_is_seen(watch):
    watch.save("scale.c")
    (watch.folder / ".scale.c.swp").touch()
    time.sleep(0.3)
    (watch.folder / "factor.h~").write_text("#define FACTOR 7\n")
    (watch.folder / "factor.h~").replace(watch.folder / "factor.h")
    assert watch.until().startswith("watch: factor.h changed\n")
    watch.mended("factor.h")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("model.py", "return", "retrun"), "SyntaxError"),
        (("scale.c", "FACTOR;", "FACTOR"), "error: expected"),
        (("scale.c", "n * FACTOR", "*(volatile int*)0"), "crashes with SIGSEGV"),
        (("model.py", "def ", "__import__('os').abort()\ndef "), "pytest crashes with SIGABRT"),
    ],
)
def test_it_survives(watch, edit, message):
    assert message in (output := watch.after(*edit)) and "watch: broken: " in output
    watch.mended(edit[0])


def test_a_missing_header_is_seen_when_it_comes(watch):
    assert "No such file" in watch.after("factor.h", "#define FACTOR 2", '#include "later.h"')
    (watch.folder / "later.h").write_text(FILES["factor.h"])
    assert "watch: 2 passed." in watch.until()


@pytest.mark.long
def test_a_save_during_a_run_gives_no_stale_verdict(watch):
    watch.save("test_plain.py", "sleep(0)", "sleep(1)")
    watch.until("RUNNING")
    watch.save("factor.h", "2", "9")
    output = watch.until()
    assert "factor.h changed during the run" in output and "watch: 1 failed, 1 passed." in output
    watch.mended("factor.h")


def test_a_variable_is_set_before_the_import_that_reads_it(watch):
    lines = "import os\nos.environ['TORCH_HOME'] = 'x'\nassert 'torch' not in os.sys.modules\nimport time"
    output = watch.after("test_plain.py", "import time", lines)
    assert "in a fresh process" in output and "watch: 2 passed." in output


@pytest.mark.long
def test_a_library_that_the_run_builds_is_no_save(plain):
    (folder := plain.root / "watched target").mkdir()
    files = FILES | {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.22)\nproject(s C CXX)\n"
        "add_library(scale SHARED scale.c)\n",
        "test_scale.py": FILES["test_scale.py"].replace(
            ', "scale.c"]', '], cmake="b", target="scale"'
        ),
        "scale.h": f'#ifdef __cplusplus\nextern "C" int scale(int);\n#endif\n{FILES["scale.h"]}',
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    configure(folder, folder / "b")
    watch = Watch(folder, plain.environment)
    try:
        assert "watch: 2 passed." in watch.until()
        output = watch.after("factor.h", "2", "5")
    finally:
        watch.process.terminate()
        watch.process.wait(20)
    assert f"broken: {SCALE}" in output and "during the run" not in output


def test_a_new_module_is_collected_and_ctrl_c_leaves_no_process(watch):
    hang = "import subprocess\ndef test_hang():\n    subprocess.run('echo HANGS; exec sleep 600', shell=True)\n"
    (watch.folder / "test_new.py").write_text(hang)
    watch.until("HANGS")
    family = watch.process.children(recursive=True)
    os.killpg(watch.process.pid, signal.SIGINT)
    assert watch.process.wait(20) == 130
    alive = psutil.wait_procs(family, 2)[1]
    assert len(family) > 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


@pytest.mark.parametrize(
    ("texts", "spared"),
    [
        ({}, {"b"}),
        ({"test_b.py": "from test_a import x"}, set()),
        ({"test_b.py": "import shared"}, set()),
        ({"shared.py": "import test_a"}, set()),
    ],
)
def test_which_modules_an_edit_of_another_can_affect(tmp_path, texts, spared):
    paths = {name: tmp_path / name for name in ("test_a.py", "test_b.py", "shared.py")}
    for name, path in paths.items():
        path.write_text(texts.get(name, ""))
    modules, verdicts = {test: str(paths[f"test_{test}.py"]) for test in "ab"}, Verdicts()
    read = set(map(str, paths.values()))
    verdicts.update(Report(0, True, modules, dict.fromkeys(modules, "passed"), read))
    verdicts.note_changes({modules["a"]})
    assert verdicts.spared == spared


def test_a_case_with_fixtures_may_depend_on_another_test_module(tmp_path):
    paths = [tmp_path / name for name in ("conftest.py", "test_a.py", "test_b.py", "test_c.py")]
    for path in paths:
        path.touch()
    modules, verdicts = dict(zip("abc", map(str, paths[1:]), strict=True)), Verdicts()
    outcomes, by_cpp = dict.fromkeys(modules, "passed"), dict.fromkeys(modules, frozenset())
    verdicts.update(Report(0, True, modules, outcomes, set(map(str, paths)), by_cpp, {"b"}))
    verdicts.note_changes({modules["a"]})
    assert verdicts.spared == {"c"}


def test_a_file_that_changed_before_it_was_known_is_in_doubt(tmp_path):
    (old := tmp_path / "old.h").touch()
    time.sleep(0.05)
    started = time.time_ns()
    (new := tmp_path / "new.h").touch()
    assert Watched().follow([str(old), str(new)], started) == {str(new)}
