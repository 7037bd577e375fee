"""A CMake target that hands its users a precompiled header, or sources to compile."""

import io
import shutil

import pytest
from cmake_tools import configure, run
from tiny_build import TinyBuild

from parity.build.compiler.cmake_target import with_target
from parity.build.compiler.progress import Progress
from parity.core.model.case import Project
from parity.core.system.toolchain import Toolchain

FILES = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.22)
project(shop LANGUAGES C CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(core STATIC core.cpp)
target_precompile_headers(core PUBLIC <limits.h> common.h)
target_sources(core INTERFACE lent.c PUBLIC both.cpp)
""",
    "common.h": "#pragma once\n#define COMMON 1\n",
    "core.cpp": "int core() { return 10 * COMMON; }\n",
    "lent.c": "int lent(void) { return 100; }\n",
    "both.cpp": "int both() { return 1000; }\n",
}
DECLARED = Project(inline_source='int core(), both();\nextern "C" int lent();')
EXPRESSIONS = "COMMON", "core()", "lent()", "both()", "10000 * CHAR_BIT"


@pytest.mark.slow
@pytest.mark.parametrize(
    "generator", ["Ninja", pytest.param("Unix Makefiles", marks=pytest.mark.long)]
)
def test_both_reach_the_cases_and_so_does_an_edit(tmp_path, generator):
    tiny, shop = TinyBuild(tmp_path / "tiny"), tmp_path / "ma boutique"
    shop.mkdir()
    for name, text in FILES.items():
        (shop / name).write_text(text)
    if generator == "Ninja":
        configure(shop, shop / "build")
    elif shutil.which("make"):
        options = "-G", generator, "-DCMAKE_BUILD_TYPE=Release"
        run("cmake", "-S", shop, "-B", shop / "build", *options, check=True)
    else:
        pytest.skip("make is not installed")

    def total():
        tools = Toolchain.from_environment(), Progress(io.StringIO())
        project = with_target(DECLARED, shop / "build", "core", *tools)
        assert "both.cpp" not in str(project.libraries)  # which the library has already
        return tiny.value(*EXPRESSIONS, project=project)

    assert total() == 81111
    for name in ("common.h", "lent.c"):
        (shop / name).write_text(FILES[name].replace("1", "2"))
    assert total() == 81222
