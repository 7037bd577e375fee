"""Builds are never stale and never stuck."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from tiny_build import TinyBuild

from parity.build.codegen.unit import render_unit
from parity.build.compiler.cache import Cache
from parity.build.compiler.plan import runtime_job
from parity.build.compiler.progress import Progress
from parity.core.model.case import Project
from parity.core.model.errors import AbsentInCpp, ToolchainError
from parity.core.system import machine
from parity.core.system.toolchain import Toolchain
from parity.libtorch.apis.catalogue import catalogue


@pytest.fixture
def tiny(tmp_path):
    return TinyBuild(tmp_path / "un dossier à part")


def start(tiny):
    return psutil.Popen(
        [sys.executable, Path(__file__).with_name("tiny_build.py"), tiny.root],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def living(processes):
    """The names of those that have not ended, as any may at any moment."""
    names = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                names[process] = process.name()
    return names


def edit(path, old, new):
    """Keeps the size and the time, as the sneakiest edit would."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_a_new_case_is_compiled(tiny):
    assert tiny.value("1", "2", "4") == 7
    calls = tiny.compiler_calls()
    tiny.torch_header.touch()
    assert tiny.build("1", "2").library and tiny.compiler_calls() == calls
    assert tiny.value("1", "2", "8") == 11
    assert "compiling 1 case took" in tiny.log and "runtime" not in tiny.log
    assert tiny.cache.root.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_a_changed_torch_header_is_seen_through_the_precompiled_one(tiny, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    tiny.wrap_compiler("", compiler)
    tiny.build("0")
    tiny.build("0 + 0")
    tiny.torch_header.touch()
    assert tiny.value("FROM_TORCH") == 1
    assert "precompiled" not in tiny.log and any(tiny.cache.root.rglob("fingerprints.json"))
    edit(tiny.torch_header, "1", "2")
    assert tiny.value("FROM_TORCH") == 2
    errors = tiny.build("FROM_TORCH", "typo").errors
    assert ["typo" in message for message in errors.values()] == [True]


def test_a_changed_header_source_or_flag_of_the_user_is_seen(tiny):
    header, source, inner, first = (
        tiny.root / n for n in ("port.h", "port.cpp", "last/inner.h", "first")
    )
    first.mkdir(), inner.parent.mkdir()
    inner.write_text("#define INNER 1\n")
    header.write_text("#include <inner.h>\nint port();\n")
    source.write_text("int port() { return 10; }\n")
    project = Project((header, source), include_dirs=(first, inner.parent), cflags=("-DFLAG=100",))
    expression = "INNER + port() + FLAG"
    assert tiny.value(expression, project=project) == 111
    edit(inner, "1", "2")
    assert tiny.value(expression, project=project) == 112
    assert "port.cpp" not in tiny.log
    edit(source, "10", "20")
    assert tiny.value(expression, project=project) == 122
    (first / "inner.h").write_text("#define INNER 3\n")
    assert tiny.value(expression, project=project) == 123
    assert tiny.value(expression, project=replace(project, cflags=("-DFLAG=200",))) == 223


def test_a_changed_runtime_compiler_or_torch_version_is_seen(tiny):
    tiny.build("1")
    edit(tiny.root / "runtime/src/runtime.cpp", "sum = 0", "sum = 5")
    assert tiny.value("1") == 6
    assert "case" not in tiny.log
    tiny.wrap_compiler(": another compiler")
    for changes in ({}, {"torch_version": "9.9"}):
        tiny.toolchain = replace(tiny.toolchain, **changes)
        tiny.build("1")
        assert "compiling 1 case took" in tiny.log


def test_a_changed_library_is_linked_again(tiny):
    project = Project(inline_source="int from_library();", libraries=(tiny.root / "libport.a",))
    for number in (1, 2):
        script = "c++ -fPIC -c -x c++ - -o port.o && ar rcs libport.a port.o"
        source = f"int from_library() {{ return {number}; }}"
        subprocess.run(script, shell=True, input=source, text=True, cwd=tiny.root, check=True)
        assert tiny.value("from_library()", project=project) == number


def test_a_header_edited_during_the_compile_is_not_taken_as_built(tiny):
    after = f'c++ "$@" && sed -i s/1/2/ "{tiny.torch_header}"; exit'
    tiny.wrap_compiler(f"if grep -qs FROM_TORCH parity_cases.cpp; then {after}; fi")
    assert [tiny.value("FROM_TORCH"), tiny.value("FROM_TORCH")] == [1, 2]


def test_truncated_products_are_built_again(tiny):
    tiny.build("3")
    for product in tiny.cache.root.rglob("product"):
        os.truncate(product, product.stat().st_size // 2)
    assert tiny.value("3") == 3


def test_torch_in_a_path_with_a_space_links(tiny):
    real = tiny.toolchain.torch_lib
    (tiny.root / "torch lib").symlink_to(real)
    tiny.toolchain = replace(tiny.toolchain, torch_lib=tiny.root / "torch lib")
    assert tiny.value("3") == 3


def test_the_cache_stays_within_its_bound(tiny):
    first = tiny.build("1", project=Project(cflags=("-DA",)))
    old = set(tiny.cache.sizes())
    tiny.cache = Cache(tiny.cache.root, limit=1)
    assert tiny.value("2") == 2
    assert len(old & set(tiny.cache.sizes())) == 1  # the runtime, which it used
    assert first.library.read(4) == b"\x7fELF"
    (tiny.cache.root / "mine.txt").touch()
    tiny.cache.clear()
    assert not tiny.cache.sizes() and (tiny.cache.root / "mine.txt").exists()


@pytest.mark.parametrize(
    ("how", "during"),
    [(signal.SIGKILL, "-MD"), (signal.SIGKILL, "-shared"), (signal.SIGINT, "-MD")],
)
def test_the_run_after_a_killed_one_succeeds(tiny, how, during):
    hang = tiny.root / "hang"
    hang.touch()
    tiny.wrap_compiler(f'case "$*" in *{during}*) if [ -e "{hang}" ]; then sleep 600; fi;; esac')
    process = start(tiny)
    while "sleep" not in living(process.children(recursive=True)).values():
        assert process.poll() is None
        time.sleep(0.2)
    children = process.children(recursive=True)
    process.send_signal(how)
    process.wait(30)
    hang.unlink()
    survivors = living(psutil.wait_procs(children, 1)[1])
    try:
        assert how == signal.SIGKILL or not survivors
        assert tiny.value("40", "2") == 42
    finally:
        for survivor in survivors:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()


def test_two_runs_share_one_build(tiny):
    outputs = [process.communicate()[0] for process in [start(tiny), start(tiny)]]
    assert sorted(outputs) == ["42 0\n", "42 1\n"]


def test_missing_python_headers_are_named(tiny):
    tiny.toolchain = replace(tiny.toolchain, python_include=tiny.root)
    with pytest.raises(ToolchainError, match="python3-dev"):
        tiny.build("1")


def test_a_full_disk_is_named(tiny):
    tiny.wrap_compiler('case "$*" in *-MD*) ln -s /dev/full product.d;; esac')
    with pytest.raises(ToolchainError, match=r"No space left on device.*PARITY_CACHE_DIR"):
        tiny.build("1")


def test_a_killed_compiler_blames_no_case(tiny):
    tiny.wrap_compiler('case "$*" in *-MD*) kill -9 $$;; esac')
    with pytest.raises(ToolchainError, match="memory"):
        tiny.build("1")


@pytest.mark.parametrize(
    ("gigabytes", "setting", "jobs"), [(64, "", 8), (6, "", 2), (1, "", 1), (1, "5", 5)]
)
def test_parallel_compiles_follow_cores_and_memory(monkeypatch, gigabytes, setting, jobs):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(machine, "available_memory", lambda: gigabytes << 30)
    monkeypatch.setenv("MAX_JOBS", setting)
    assert machine.parallel_compiles() == jobs


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_redraws_only_in_a_terminal(is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    progress = Progress(stream)
    with progress.task("linking"):
        progress.tick()
    text = stream.getvalue()
    assert ("\r" in text, "linking (0 s)" in text, "linking ...\n" in text) == (
        is_terminal,
        is_terminal,
        not is_terminal,
    )


@pytest.mark.slow
@pytest.mark.long
def test_the_runtime_and_every_adapter_are_valid_for_clang_too():
    if not (clang := shutil.which("clang++-19") or shutil.which("clang++")):
        pytest.skip("clang is not installed")
    toolchain, entries = Toolchain.from_environment(), []
    for make in catalogue().values():
        with suppress(AbsentInCpp):
            entries.append(make().entry)
    texts = [render_unit(Project(), entries).text, runtime_job(toolchain).text]
    command = [clang, *toolchain.flags, "-fsyntax-only", "-xc++", "-"]
    done = subprocess.run(command, input="\n".join(texts), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


HOLDERS = """
template <class T> struct Holder { int value = 1; Holder() { static_assert(sizeof(T) > 1); } };
struct Good : Holder<int> {};
struct Bad : Holder<char> {};
"""


def test_an_error_in_an_implicit_constructor_of_torch_costs_only_its_case(tiny):
    tiny.torch_header.write_text(tiny.torch_header.read_text() + HOLDERS)
    cases = "1", "2", "Bad().value", "Good().value", "8"
    assert tiny.value(*cases) == 12
    [(symbol, error)] = tiny.build(*cases).errors.items()
    assert symbol.endswith(b"Bad().value".hex()) and "static assertion" in error


def test_such_an_error_in_the_users_own_source_is_blamed_on_no_case(tiny):
    tiny.torch_header.write_text(tiny.torch_header.read_text() + HOLDERS)
    extension = tiny.build("1", "2", project=Project(inline_source="inline Bad bad;"))
    assert "static assertion" in extension.shared_error and not extension.errors
