"""Whatever compiles and links, and in whatever language, no build is stale or wrongly blamed."""

import shutil
import subprocess

import pytest
from tiny_build import TinyBuild

from parity.build.compiler import cache
from parity.core.model.case import Project

LINKERS = ["bfd", "gold", "lld", "mold"]


@pytest.fixture
def tiny(tmp_path):
    return TinyBuild(tmp_path / "un dossier (à part) #1")


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def use_linker(tiny, linker):
    require(f"ld.{linker}")
    tiny.wrap_compiler("", f"c++ -fuse-ld={linker}")


def make(folder, name, number, script=":"):
    """Compiles NAME.o, whose function NAME returns the number, and then runs the script."""
    folder.mkdir(exist_ok=True)
    subprocess.run(
        f"c++ -fPIC -c -x c++ - -o {name}.o && {script}",
        shell=True,
        input=f"int {name}() {{ return {number}; }}",
        text=True,
        cwd=folder,
        check=True,
    )


@pytest.fixture
def ccache(tiny, tmp_path, monkeypatch):
    require("ccache")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path))
    # Without this, ccache takes no short cut over files as new as a test's.
    monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime")
    tiny.wrap_compiler("", "ccache c++")


def test_ccache_with_a_base_dir_hides_no_change_of_a_header(tiny, tmp_path, ccache):
    # Relative paths then lead up from another place than the cache's name suggests.
    (tmp_path / "far" / "away").mkdir(parents=True)
    tiny.cache.root.symlink_to(tmp_path / "far" / "away")
    first, last = tiny.root / "first", tiny.root / "last"
    first.mkdir(), last.mkdir()
    project = Project(inline_source="#include <inner.h>", include_dirs=(first, last))
    for number, folder in enumerate([last, last, first], start=1):
        (folder / "inner.h").write_text(f"#define INNER {number}\n")
        assert tiny.value("INNER", project=project) == number
    calls = tiny.compiler_calls()
    assert tiny.value("INNER", project=project) == 3 and tiny.compiler_calls() == calls


def test_ccache_hides_no_new_header_that_comes_first(tiny, ccache, monkeypatch):
    monkeypatch.delenv("CCACHE_BASEDIR")
    first, last = tiny.root / "first", tiny.root / "last"
    first.mkdir(), last.mkdir()
    project = Project(inline_source="#include <inner.h>", include_dirs=(first, last))
    for number, folder in enumerate([last, first], start=1):
        (folder / "inner.h").write_text(f"#define INNER {number}\n")
        assert tiny.value("INNER", project=project) == number


def test_a_changed_file_of_flags_is_seen(tiny):
    project = Project(cflags=(f"@{tiny.root}/flags",))
    for number in (1, 2):
        (tiny.root / "flags").write_text(f"-DFLAG={number}")
        assert tiny.value("FLAG", project=project) == number


@pytest.mark.parametrize("linker", LINKERS)
def test_every_file_that_the_linker_read_is_watched(tiny, linker):
    use_linker(tiny, linker)
    lib, first = tiny.root / "lib", tiny.root / "first"
    # The old library stays, under a soname that no other test loads into this process.
    shared = "c++ -shared {0}.o -Wl,-soname,{0}.{1}.$$ -o {0}.{1}.$$ && ln -sf {0}.{1}.$$ {2}"
    scripts = {
        "by_path": "ar rcs libby_path.a by_path.o",
        "by_name": "ar rcs libby_name.a by_name.o",
        "by_flag": "ar rcs libby_flag.a by_flag.o",
        "plain": ":",
        "thin": "test -e libthin.a || ar rcsT libthin.a thin.o",
        "versioned": shared.format("versioned", linker, "libversioned.so.1"),
        "scripted": "ar rcs s$$.a scripted.o && echo INPUT\\(s$$.a\\) > libscripted.so",
    }
    for name, script in scripts.items():
        make(lib, name, 0, script)
    project = Project(
        inline_source="".join(f"int {name}();" for name in scripts),
        cflags=(f"-L{first}", "-L", str(lib), "-lby_flag", f"{lib}/plain.o"),
        libraries=(
            *(lib / name for name in ("libby_path.a", "libthin.a", "libversioned.so.1")),
            *("by_name", "scripted"),
        ),
    )
    digits = " + ".join(f"{name}() * {10**place}" for place, name in enumerate(scripts))
    assert tiny.value(digits, project=project) == 0

    seen = []
    for place, (name, script) in enumerate(scripts.items()):
        make(lib, name, 1, script)
        if tiny.value(digits, project=project) // 10**place == 1:
            seen.append(name)
    assert seen == list(scripts)

    make(first, "by_name", 2, scripts["by_name"])
    assert tiny.value(digits, project=project) == 1111121
    calls = tiny.compiler_calls()
    assert tiny.build(digits, project=project).library and tiny.compiler_calls() == calls


def test_a_library_outlives_its_objects_and_reads_none_of_torchs(tiny):
    tiny.build("1")
    *objects, library = tiny.cache.sizes()
    inputs = cache.Artifact(library, frozenset()).inputs()
    assert not [path for path in inputs if path.startswith(str(tiny.toolchain.torch_lib))]
    for folder in objects:
        shutil.rmtree(folder)
    assert tiny.value("1") == 1 and not tiny.log


def test_what_was_cached_under_older_rules_is_built_again(tiny, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(cache, "_RULES", cache._RULES - 1)
        tiny.build("1")
    tiny.build("1")
    assert "compiling 1 case took" in tiny.log and "linking took" in tiny.log


def assert_an_undefined_symbol_fails_only_its_case(tiny):
    project = Project(inline_source="template <class> struct Of {}; int missing(Of<Of<int>>);")
    extension = tiny.build("1", "missing({})", project=project)
    assert extension.library and not extension.shared_error
    assert ["undefined" in text and "missing(" in text for text in extension.errors.values()] == [
        True
    ]


@pytest.mark.parametrize("linker", LINKERS)
def test_each_linker_is_understood(tiny, linker):
    use_linker(tiny, linker)
    assert_an_undefined_symbol_fails_only_its_case(tiny)
    assert "nowhere" in tiny.build("1", project=Project(libraries=("nowhere",))).shared_error


@pytest.mark.parametrize("variable", ["LANGUAGE", "LC_ALL"])
def test_tools_that_speak_french_are_understood(tiny, tmp_path, monkeypatch, variable):
    for name in ("LANGUAGE", "LC_MESSAGES", "LC_ALL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LANG", "C.UTF-8")
    if variable != "LANGUAGE":
        require("localedef")
        subprocess.run(["localedef", "-i", "fr_FR", "-f", "UTF-8", tmp_path / "fr"], check=False)
        monkeypatch.setenv("LOCPATH", str(tmp_path))
    monkeypatch.setenv(variable, "fr")
    if "fichier" not in subprocess.getoutput("objdump --help"):
        pytest.skip("binutils' French messages, or the French locale, are not installed")
    assert_an_undefined_symbol_fails_only_its_case(tiny)
    assert ["not declared" in text for text in tiny.build("1", "typo").errors.values()] == [True]
