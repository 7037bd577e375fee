"""A library is stale if it is older than one of its own sources, and for no other reason."""

import os
import shutil
import subprocess

import pytest

from parity.build.compiler.own_files import StaleLibrary, stale_libraries
from parity.core.model.case import Project

pytestmark = pytest.mark.slow

FILES = {
    "include/acme/norm.h": "#ifndef NORM_H\n#define NORM_H\n#include <acme/types.h>\n"
    "namespace acme { struct Norm { Norm(int); int size; }; }\n#endif\n",
    "include/acme/types.h": "#include <float.h>\n",
    "include/acme/float.h": "",
    "include/acme/unrelated.h": "inline int unrelated() { return 1; }\n",
    "src/norm.cpp": '#include <acme/norm.h>\n#include "private.h"\n// #include "windows.h"\n'
    '#ifdef _WIN32\n#include "windows.h"\n#endif\nacme::Norm::Norm(int size) : size(size) {}\n',
    "src/private.h": "",
    "src/windows.h": "",
    "src/kernel.cpp": 'extern "C" int kernel(int (*f)(int)) noexcept { return f(1); }\n',
    "src/reference.cpp": 'extern "C" int kernel(int (*)(int)) { return 1; }\n',
    "tools/kernel.cpp": "int main() { if (kernel(0)) { return 1; } }\n",
    "other/norm.cpp": "namespace other { struct Norm { Norm(int) {} }; int f() { return 1; } }\n",
}
SCRIPT = """mkdir build && cd build
c++ -fPIC -I../include -c ../src/norm.cpp ../src/kernel.cpp
ar rc libplain.a norm.o kernel.o
c++ -shared norm.o kernel.o -o libplain.so
strip libplain.so -o libstripped.so
c++ -g -fPIC -I../include -shared ../src/norm.cpp ../src/kernel.cpp -o libdebug.so
c++ -fPIC -c ../other/norm.cpp && ar rc libother.a norm.o
"""
OF_NORM = {"src/norm.cpp", "src/private.h", "include/acme/norm.h", "include/acme/types.h"}


def date(path, seconds):
    os.utime(path, (seconds, seconds))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("libraries") / "mon projet"
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        date(root / name, 1)
    subprocess.run(["sh", "-ec", SCRIPT], cwd=root, check=True)
    for library in (root / "build").iterdir():
        date(library, 2)
    return root


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


def stale_in(root, library, **settings):
    project = Project(libraries=(library,), include_dirs=(root / "include",), **settings)
    return stale_libraries(project, (root / "include").rglob("*.h"))


@pytest.mark.parametrize(
    ("library", "tied"),
    [
        ("libplain.a", {*OF_NORM, "src/kernel.cpp"}),
        ("libplain.so", {*OF_NORM, "src/kernel.cpp"}),
        ("libdebug.so", {*OF_NORM, "src/kernel.cpp"}),
        ("libstripped.so", OF_NORM),
        ("libother.a", {"other/norm.cpp"}),
    ],
)
def test_only_a_file_of_the_library_makes_it_stale(copy, library, tied):
    library = copy / "build" / library
    assert not stale_in(copy, library)
    for name in FILES:
        date(copy / name, 3)
        wanted = [StaleLibrary(library, copy / name)] if name in tied else []
        assert stale_in(copy, library) == wanted, name
        date(copy / name, 1)


def test_debug_information_ties_a_source_that_is_far_away(built, tmp_path):
    library = tmp_path / "libdebug.so"
    shutil.copy(built / "build/libdebug.so", library)
    date(library, 0)
    project = Project(libraries=("debug",), cflags=(f"-L{tmp_path}",))
    assert stale_libraries(project, []) == [StaleLibrary(library, built / "src/kernel.cpp")]


def test_a_header_outside_the_include_folders_is_tied_by_what_it_declares(copy):
    header, library = copy / "include/acme/norm.h", copy / "build/libplain.a"
    (copy / "src/norm.cpp").write_text(FILES["src/norm.cpp"].replace("<acme/norm.h>", '"norm.h"'))
    date(copy / "src/norm.cpp", 1)
    date(header, 3)
    assert stale_libraries(Project(libraries=(library,)), [header]) == [
        StaleLibrary(library, header)
    ]


def test_a_newer_copy_of_a_source_proves_nothing(copy):
    shutil.copytree(copy / "src", copy / "backup", copy_function=shutil.copy)
    assert not stale_in(copy, copy / "build/libplain.a")


def test_a_source_that_the_suite_compiles_itself_does_not_count(copy):
    date(copy / "src/kernel.cpp", 3)
    assert not stale_in(copy, copy / "build/libplain.a", files=(copy / "src/kernel.cpp",))


@pytest.mark.parametrize("manager", ["conda", "pip", "none"])
def test_an_installed_library_may_be_unpacked_before_its_files(built, tmp_path, manager):
    prefix = tmp_path / ("site-packages/acme" if manager == "pip" else "env")
    shutil.copytree(built / "build", prefix / "lib")
    shutil.copytree(built / "include", prefix / "include", copy_function=shutil.copy)
    if manager == "conda":
        (prefix / "conda-meta").mkdir()
    if manager != "none":
        shutil.copy(built / "src/norm.cpp", prefix / "include/acme")
    assert not stale_in(prefix, prefix / "lib/libplain.so")


def test_a_file_that_is_no_library_has_no_sources(copy):
    (copy / "build/libscript.so").write_text("INPUT(libplain.a)")
    date(copy / "build/libscript.so", 0)
    assert not stale_in(copy, copy / "build/libscript.so")
    assert not stale_in(copy, copy / "build/libmissing.a")
