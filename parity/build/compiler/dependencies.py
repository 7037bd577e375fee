"""The files that a compiler or linker read, and the places where a new library would hide one."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from parity.core.system.libraries import library_folders


def _unescaped(name: str) -> str:
    return re.sub(r"\\([ #])", r"\1", name).replace("$$", "$")


def _outside(folder: Path, names: Iterable[str]) -> set[str]:
    """Makes absolute the names from a tool that ran in `folder`, and drops the files in there."""
    paths, real = set(), folder.resolve()
    for name in names:
        base = real
        # Not normpath: further on, a `..` may follow a link.
        while name.startswith("../"):
            base, name = base.parent, name.removeprefix("../")
        paths.add(os.path.join(base, name))  # noqa: PTH118 (thousands of calls)
    return {path for path in paths if not path.startswith((f"{folder}/", f"{real}/"))}


def names_in_rule(text: str) -> list[str]:
    """Splits one side of a rule of make into the names of files."""
    return [_unescaped(name) for name in re.findall(r"(?:\\[ #]|\S)+", text)]


def read_by_compiler(depfile: Path) -> set[str]:
    listed = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    return _outside(depfile.parent, names_in_rule(listed))


def read_by_linker(depfile: Path) -> set[str]:
    """Reads the names from the rules that have a line each, since only lld escapes them."""
    names = re.findall(r"^(.+):$", os.fsdecode(depfile.read_bytes()), re.MULTILINE)
    folder = depfile.parent
    return _outside(folder, (n if (folder / n).exists() else _unescaped(n) for n in names))


def is_thin_archive(path: str) -> bool:
    """Tells whether this is an archive that holds only the names of its members."""
    try:
        with Path(path).open("rb") as file:
            return file.read(8) == b"!<thin>\n"
    except OSError:  # a temporary file of the linker
        return False


def files_of_flags(flags: Iterable[str]) -> set[str]:
    return {found[1] for flag in flags if (found := re.fullmatch(r"(?:-W.,)?@(/.+)", flag))}


def library_shadows(libraries: Iterable[str], flags: Sequence[str]) -> set[str]:
    """Returns the empty places in the user's folders where `-lname` would find a new library."""
    folders = library_folders(flags)
    folders += filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep))
    stems = {path.stem for path in map(Path, libraries) if path.suffix in (".so", ".a")}
    places = (Path(f, stem + suffix) for f in folders for stem in stems for suffix in (".so", ".a"))
    return {str(path) for path in places if not path.exists()}
