"""The files that a compiler or linker read, and the places where a new file would hide one."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def _unescaped(name: str) -> str:
    return re.sub(r"\\([ #])", r"\1", name).replace("$$", "$")


def _outside(folder: Path, names: Iterable[str]) -> set[str]:
    """Absolute paths for what a tool that ran in `folder` names, without the files in there."""
    paths, real = set(), folder.resolve()
    for name in names:
        base = real
        # Not normpath: further on, a `..` may follow a link.
        while name.startswith("../"):
            base, name = base.parent, name.removeprefix("../")
        paths.add(os.path.join(base, name))  # noqa: PTH118 (thousands of calls)
    return {path for path in paths if not path.startswith((f"{folder}/", f"{real}/"))}


def read_by_compiler(depfile: Path) -> set[str]:
    listed = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    return _outside(depfile.parent, map(_unescaped, re.findall(r"(?:\\[ #]|\S)+", listed)))


def read_by_linker(depfile: Path) -> set[str]:
    """Only lld escapes names, so they are taken from the rules that have a line each."""
    names = re.findall(r"^(.+):$", os.fsdecode(depfile.read_bytes()), re.MULTILINE)
    folder = depfile.parent
    return _outside(folder, (n if (folder / n).exists() else _unescaped(n) for n in names))


def is_thin_archive(path: str) -> bool:
    """Such an archive holds only the names of its members."""
    try:
        with Path(path).open("rb") as file:
            return file.read(8) == b"!<thin>\n"
    except OSError:  # a temporary file of the linker
        return False


def files_of_flags(flags: Iterable[str]) -> set[str]:
    return {found[1] for flag in flags if (found := re.fullmatch(r"(?:-W.,)?@(/.+)", flag))}


def header_shadows(headers: Iterable[str], own: list[Path], shared: list[Path]) -> set[str]:
    shadows = set()
    folders = [*own, *shared]
    for header in headers:
        for position, folder in enumerate(folders):
            if not header.startswith(f"{folder}/"):
                continue
            parts = header.removeprefix(f"{folder}/").split("/")
            for path in own[:position]:
                steps = (path.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1))
                shadows.add(next((str(step) for step in steps if not step.exists()), header))
    return shadows


def library_shadows(libraries: Iterable[str], flags: Sequence[str]) -> set[str]:
    """`-lname` takes the first libname.so or libname.a in the folders that the user gave."""
    folders = re.findall(r"^(?:-Wl,)?-L[\n,]?(/.*)", "\n".join(flags), re.MULTILINE)
    folders += filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep))
    stems = {path.stem for path in map(Path, libraries) if path.suffix in (".so", ".a")}
    places = (Path(f, stem + suffix) for f in folders for stem in stems for suffix in (".so", ".a"))
    return {str(path) for path in places if not path.exists()}
