"""`Suite(cmake=, target=)` and `libraries=`, on small libraries that need no torch."""

import io
import os
import re
import shutil
import subprocess

import pytest
from cmake_tools import configure, run
from tiny_build import TinyBuild

from parity.build.compiler.cmake_target import with_target
from parity.build.compiler.progress import Progress
from parity.core.model.case import Project
from parity.core.model.errors import TargetError
from parity.core.system.toolchain import Toolchain

PROJECT = """cmake_minimum_required(VERSION 3.22)
project(shop LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 14)
add_compile_options(-Wall -Werror -O2 -fvisibility=hidden)
add_library(base OBJECT base.c)
add_library(settings INTERFACE)
target_compile_definitions(settings INTERFACE [[GREETING="a b"]] ONLY_FOR_USERS=4)
target_include_directories(settings INTERFACE "my headers")
add_library(core STATIC core.cpp)
target_compile_definitions(core PUBLIC WIDE PRIVATE HIDDEN=8)
target_link_libraries(core PUBLIC settings PRIVATE base m)
add_library(shop::core ALIAS core)
add_executable(tool tool.cpp)
"""
FILES = {
    "CMakeLists.txt": PROJECT,
    "base.c": "int base(void) { return 1; }\n",
    "my headers/core.h": "struct Box {\n#ifdef WIDE\n int pad;\n#endif\n int value; };\nint read(Box);\n"
    "inline int two() { Box box{}; box.value = 2; return read(box); }\n",
    "core.cpp": '#include "core.h"\nextern "C" int base();\n#include <cstdio>\n'
    "int read(Box box) { return box.value + base() + !stdout; }\n",
    "tool.cpp": "int main() {}\n",
}
PIC = "-DCMAKE_POSITION_INDEPENDENT_CODE=ON"


@pytest.fixture
def tiny(tmp_path):
    return TinyBuild(tmp_path / "tiny")


@pytest.fixture
def shop(tmp_path, tiny):
    for name, text in FILES.items():
        (tmp_path / "ma boutique" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "ma boutique" / name).write_text(text)
    return tmp_path / "ma boutique"


def project_of(shop, target="core"):
    declared, tools = Project(inline_source="#include <core.h>"), Toolchain.from_environment()
    return with_target(declared, shop / "build", target, tools, Progress(io.StringIO()))


def test_a_target_brings_its_settings_and_is_built_again_after_an_edit(tiny, shop):
    configure(shop, shop / "build", PIC)
    sizes = "two()", "10 * sizeof(GREETING)", "100 * ONLY_FOR_USERS", "1000 * HIDDEN"
    assert tiny.value(*sizes, project=project_of(shop)) == 8443
    (shop / "base.c").write_text("int base(void) { return 5; }\n")
    assert tiny.value("two()", project=project_of(shop, "shop::core")) == 7
    assert not {"-O2", "-Werror", "-std=gnu++14"} & {*project_of(shop).cflags}


def test_each_mistake_is_named_with_its_remedy(tiny, shop):
    with pytest.raises(TargetError, match="Configure it first"):
        project_of(shop)
    configure(shop, shop / "build")
    for target, message in (("croe", "Is it core?"), ("tool", "type executable"), ("a b", "name")):
        with pytest.raises(TargetError, match=re.escape(message)):
            project_of(shop, target)
    assert PIC in tiny.build("two()", project=project_of(shop)).shared_error
    (shop / "base.c").write_text("int base(void) { return nothing; }\n")
    with pytest.raises(TargetError, match=r"core does not build:\n.*base\.c:1:\d+: error"):
        project_of(shop)


def test_another_libtorch_is_refused(shop):
    version = shop / "my headers/torch/csrc/api/include/torch/version.h"
    version.parent.mkdir(parents=True)
    version.write_text("#define TORCH_VERSION_MAJOR 1\n#define TORCH_VERSION_MINOR 9\n")
    configure(shop, shop / "build")
    with pytest.raises(TargetError, match=r"against libtorch 1\.9 .* -DTorch_DIR="):
        project_of(shop)


def test_the_order_of_archives_does_not_matter(tiny, shop):
    for source in ("base.c", "core.cpp"):
        command = f"cc -fPIC -I'my headers' -c {source} -o x.o && ar rc lib{source[:4]}.a x.o"
        subprocess.run(command, shell=True, cwd=shop, check=True)
    archives = shop / "libbase.a", shop / "libcore.a"
    project = Project(inline_source="#include <core.h>", libraries=archives)
    assert "`include_dirs`" in tiny.build("two()", project=project).shared_error
    project = Project((shop / "my headers/core.h",), libraries=archives)
    assert tiny.value("two()", project=project) == 3


OLD_PROJECT = """cmake_minimum_required(VERSION 3.22)
project(old LANGUAGES C)
add_custom_command(OUTPUT made.h COMMAND cp "${CMAKE_SOURCE_DIR}/made.txt" made.h DEPENDS made.txt)
file(GLOB sources src/*.c)
add_library(inner STATIC ${sources} made.h)
target_include_directories(inner PRIVATE "${CMAKE_BINARY_DIR}" first linked)
target_compile_definitions(inner PRIVATE SETTING=1)
add_library(core INTERFACE)
target_link_libraries(core INTERFACE inner)
"""
OLD_SOURCE = """#include "made.h"
#include "a.h"
#define TEXT(x) #x
#define WORD(x) "<" #x "=" TEXT(x) ">"
#define SOURCE 1
#if __has_include("probed.h")
#define PROBED 2
#endif
const char words[] = WORD(SOURCE) WORD(HEADER) WORD(MADE) WORD(SETTING) WORD(PROBED);
"""


def move_in(path, text):
    """Replaces the file by one that is older than anything built."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (staged := path.with_name("staged")).write_text(text)
    os.utime(staged, (1000, 1000))
    staged.replace(path)


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_an_older_file_that_is_moved_into_a_target_is_built(tmp_path, generator):
    shop = tmp_path / "ma boutique"
    archive = shop / "build/libinner.a"

    def words():
        project_of(shop)
        found = re.findall(r"<(\w+)=(\d)>", archive.read_text(errors="replace"))
        return {name: int(digit) for name, digit in found}

    move_in(shop / "CMakeLists.txt", OLD_PROJECT)
    move_in(shop / "src/core.c", OLD_SOURCE)
    move_in(shop / "made.txt", "#define MADE 1\n")
    for number in (1, 2):
        move_in(shop / f"v{number}/a.h", f"#define HEADER {number}\n")
    (shop / "linked").symlink_to("v1")
    if generator == "Ninja":
        configure(shop, shop / "build", PIC)
    elif shutil.which("make"):
        run("cmake", "-S", shop, "-B", shop / "build", "-G", generator, PIC, check=True)
    else:
        pytest.skip("make is not installed")

    # The user's own build is taken as it is, unless a file has changed since.
    run("cmake", "--build", shop / "build", check=True)
    built = archive.stat().st_mtime_ns
    assert words() == {"SOURCE": 1, "HEADER": 1, "MADE": 1, "SETTING": 1}
    assert archive.stat().st_mtime_ns == built
    (shop / "src/core.c").touch()
    run("cmake", "--build", shop / "build", check=True)
    move_in(shop / "src/core.c", OLD_SOURCE.replace("SOURCE 1", "SOURCE 2"))
    assert words()["SOURCE"] == 2

    (shop / "linked").unlink()
    (shop / "linked").symlink_to("v2")
    assert words()["HEADER"] == 2
    for path, text, word, value in (
        ("src/core.c", OLD_SOURCE.replace("SOURCE 1", "SOURCE 3"), "SOURCE", 3),
        ("first/a.h", "#define HEADER 3\n", "HEADER", 3),
        ("src/probed.h", "", "PROBED", 2),
        ("made.txt", "#define MADE 2\n", "MADE", 2),
        ("CMakeLists.txt", OLD_PROJECT.replace("SETTING=1", "SETTING=2"), "SETTING", 2),
        ("src/more.c", 'const char more[] = "<MORE=2>";\n', "MORE", 2),
    ):
        move_in(shop / path, text)
        assert words().get(word) == value, path

    products = archive, shop / "build/CMakeFiles/cmake.check_cache"
    times = [product.stat().st_mtime_ns for product in products]
    words()
    assert [product.stat().st_mtime_ns for product in products] == times

    move_in(shop / "CMakeLists.txt", OLD_PROJECT + "no_such_command()\n")
    for _ in range(2):
        with pytest.raises(TargetError, match="no_such_command"):
            words()
