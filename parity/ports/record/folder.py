"""Replaces a folder of ours as a whole, and keeps what others have put into it."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from parity.core.model.errors import ParityError

MANIFEST = "recorded_files.txt"
_OUR_NAMES = ("CMakeLists.txt", "cases", "suites", "runtime", "sources")


def _ours_in(folder: Path) -> set[str]:
    manifest = folder / MANIFEST
    return {MANIFEST, *manifest.read_text("utf-8").splitlines()} if manifest.is_file() else set()


def _taken(path: Path) -> ParityError:
    return ParityError(f"{path} is not from a recording, so it stays. Name another folder.")


class Staging:
    """A folder beside `folder`, which takes its place at the end."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.resolve()
        if folder.exists() and not folder.is_dir():
            raise ParityError(f"{folder} cannot be written: it is a file.")
        if Path.cwd().resolve().is_relative_to(folder):
            raise ParityError(
                f"{folder} holds the current folder. A recording needs one of its own."
            )
        for name in () if (folder / MANIFEST).is_file() else _OUR_NAMES:
            if (folder / name).exists():
                raise _taken(folder / name)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            self.root = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
        except OSError as error:
            raise ParityError(f"{folder} cannot be written: {error.strerror}.") from error
        self.new = self.root / "new"
        self.new.mkdir()

    def _keep_the_others(self) -> None:
        """As hard links, so that the old folder stays whole until it is replaced."""
        ours = _ours_in(self.folder)
        for parent, folders, files in os.walk(self.folder):
            # Of the folders, links and empty ones would not come along with a file.
            inner = (Path(parent, name) for name in folders)
            bare = [at.name for at in inner if at.is_symlink() or not any(at.iterdir())]
            for path in (Path(parent, name) for name in (*files, *bare)):
                if str(relative := path.relative_to(self.folder)) in ours:
                    continue
                if os.path.lexists(kept := self.new / relative) and not (
                    path.is_dir() and kept.is_dir()
                ):
                    raise _taken(path)
                kept.parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir() and not path.is_symlink():
                    kept.mkdir(exist_ok=True)
                else:
                    os.link(path, kept, follow_symlinks=False)

    def publish(self) -> None:
        files = sorted(str(p.relative_to(self.new)) for p in self.new.rglob("*") if p.is_file())
        (self.new / MANIFEST).write_text("".join(f"{name}\n" for name in files), "utf-8")
        old = self.root / "old"
        self._keep_the_others()
        with suppress(FileNotFoundError):
            shutil.copymode(self.folder, self.new)
            self.folder.rename(old)
        try:
            self.new.rename(self.folder)
        except BaseException:
            if old.exists():
                old.rename(self.folder)
            raise

    def close(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
