"""A build notices every change in which files the compiler would find."""

import os
import shutil

import pytest
from tiny_build import TinyBuild

from parity.build.compiler.directives import assembled_names
from parity.build.compiler.lookups import Lookups
from parity.build.compiler.search_path import SearchPath
from parity.core.model.case import Project


@pytest.fixture
def tiny(tmp_path):
    return TinyBuild(tmp_path / "un dossier à part")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (1, 1))
    return path


def link(path, target):
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def assert_cached(tiny, *expressions, project):
    calls = tiny.compiler_calls()
    tiny.build(*expressions, project=project).library.close()
    assert tiny.compiler_calls() == calls


def lookups_of(root, text, read=(), flags=()):
    """Retraces a compile of src/port.h, which searched the folders `first` and `last`."""
    (root / "first").mkdir()
    (root / "last").mkdir(exist_ok=True)
    files = [write(root / "src/port.h", text), *(write(root / name, name) for name in read)]
    search = SearchPath((f"{root}/first", f"{root}/last"))
    lookups = Lookups(search, flags, set(map(str, files)), ())
    lookups.retrace(f'#include "{files[0]}"\n')
    return lookups


def others(lookups, root):
    return {os.path.relpath(path, root) for path in lookups.paths()} - {"src/port.h"}


BEFORE_LAST = {"src/a.h", "first/a.h", "last/a.h"}


@pytest.mark.parametrize(
    ("text", "read", "watched"),
    [
        ('#include "a.h"', ["last/a.h"], BEFORE_LAST),
        ('#include "a.h"', ["src/a.h"], {"src/a.h"}),
        ("  #  include<a.h>", ["last/a.h"], {"first/a.h", "last/a.h"}),
        ('#include "a/b/c.h"', ["last/a/b/c.h"], {"src/a", "first/a", "last/a/b/c.h"}),
        ('#include \\\n "a.h"', ["last/a.h"], BEFORE_LAST),
        ('#include /* why */ "a.h"', ["last/a.h"], BEFORE_LAST),
        ('#define A "a.h"\n#define B A\n#include B', ["last/a.h"], BEFORE_LAST),
        ("#include QUOTED(a.h)", ["last/a.h"], BEFORE_LAST),
        ('#if 0\n#include "a.h"\n#endif', [], set()),
        ('#if __has_include("a.h")', [], BEFORE_LAST),
        ("#elif X && __has_include_next ( <a.h> )", [], {"first/a.h", "last/a.h"}),
        ('#define HAS_A __has_include("a.h")', [], BEFORE_LAST),
        ('#define HAS(x) __has_include(x)\n#if HAS("a.h")', [], BEFORE_LAST),
        ("#if __has_include(FROM_A_FLAG)", [], BEFORE_LAST),
        ('#embed "a.h" limit(4)', [], BEFORE_LAST),
        ('#if __has_embed("a.h" limit(4))', [], BEFORE_LAST),
    ],
)
def test_each_place_that_was_searched_is_watched(tmp_path, text, read, watched):
    lookups = lookups_of(tmp_path, text, read, flags=['-DFROM_A_FLAG="a.h"'])
    assert others(lookups, tmp_path) == watched and lookups.is_complete


def test_a_name_that_cannot_be_worked_out_is_never_cached(tmp_path):
    lookups = lookups_of(tmp_path, "#if __has_include(QUOTED(DIR/a.h))")
    assert not lookups.is_complete


@pytest.mark.parametrize(
    ("code", "names"),
    [
        (r'asm(".incbin \"" "/a" "/b.bin" "\"\n");', ["/a/b.bin"]),
        ('asm(".incbin \\""\n# 3 "port.h"\n "b.bin\\", 4");', ["b.bin"]),
        ('asm(R"(x: .INCBIN "b.bin"\n.include "c.s")");', ["b.bin", "c.s"]),
        (r'asm(".macro data file\n.incbin \\file\n.endm");', [""]),
        ('options.include("a"); options.include = "b";', []),
    ],
)
def test_the_files_of_the_assembler_are_named(code, names):
    assert assembled_names(code) == names


def test_a_header_is_seen_in_each_folder_that_comes_earlier(tiny, monkeypatch):
    root = tiny.root
    order = ["after", "variable", "system", "of_a_file", "separate", "joined", "quote", "src"]
    for name in ("variable", "separate", "quote"):  # the others do not exist yet
        (root / name / "a").mkdir(parents=True)
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(root / "variable"))
    flags = (
        *(f"-idirafter{root}/after", "-isystem", f"{root}/system", f"-I{root}/joined/"),
        *("-I", f"{root}/separate", "-iquote", f"{root}/quote"),
        "@" + str(write(root / "flags", f'"-I{root}/of_a_file"')),
    )
    project = Project((write(root / "src/port.h", '#include "a/b.h"\n'),), cflags=flags)
    for number, name in enumerate(order):
        write(root / name / "a/b.h", f"#define B {number}\n")
        assert tiny.value("B", project=project) == number, name
    write(root / "src/unrelated.h")
    write(root / "after/a/b.h", "#error hidden\n")
    assert_cached(tiny, "B", project=project)


def test_probes_data_and_links_are_seen(tiny):
    root = tiny.root
    for number in (1, 2):
        write(root / f"v{number}/outer.h", '#include "inner.h"\n')
        write(root / f"v{number}/inner.h", f"#define LINKED {number}\n")
    link(root / "a longer name", "v1")  # g++ lists a system header under its shortest path
    write(root / "data.bin", "\1")
    for name in ("once.h", "copy.h"):
        write(root / name, "#pragma once\n#undef COPY\n#define COPY 1\n")
    port = """
        #include <outer.h>
        #include "once.h"
        #include "copy.h"
        #if __has_include("extra.h")
        #define PROBED 2
        #else
        #define PROBED 1
        #endif
        asm(".pushsection .rodata\\nblob: .incbin \\"" FOLDER "/data.bin\\"\\n.popsection");
        extern "C" __attribute__((visibility("hidden"))) const char blob[];
    """
    flags = "-isystem", f"{root}/a longer name", f'-DFOLDER="{root}"'
    project = Project((write(root / "port.h", port),), cflags=flags)
    digits = "LINKED + 10 * PROBED + 100 * blob[0] + 1000 * COPY"
    assert tiny.value(digits, project=project) == 1111
    link(root / "a longer name", "v2")
    assert tiny.value(digits, project=project) == 1112
    write(root / "extra.h")
    assert tiny.value(digits, project=project) == 1122
    write(root / "data.bin", "\2")
    assert tiny.value(digits, project=project) == 1222
    write(root / "copy.h", "#pragma once\n#undef COPY\n#define COPY 2\n")
    assert tiny.value(digits, project=project) == 2222
    (root / "extra.h").unlink()
    assert tiny.value(digits, project=project) == 2212
    assert_cached(tiny, digits, project=project)


def test_a_system_header_is_hidden_inside_the_precompiled_one_too(tiny):
    tiny.torch_header.write_text("#pragma once\n#include <float.h>\n")
    source = write(tiny.root / "port.cpp", "#include <torch/torch.h>\n")
    (tiny.root / "own").mkdir()
    project = Project((source,), "// cases", include_dirs=(tiny.root / "own",))
    assert tiny.value("FLT_RADIX", project=project) == 2 and "precompiled" in tiny.log
    write(tiny.root / "own/float.h", "#define FLT_RADIX 3\n")
    assert tiny.value("FLT_RADIX", project=project) == 3
    shutil.rmtree(tiny.cache.root)
    assert tiny.value("FLT_RADIX", project=project) == 3
    assert_cached(tiny, "FLT_RADIX", project=project)
