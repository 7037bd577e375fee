"""Replaces a folder of ours in one step, and keeps what others have put into it."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from parity.core.model.errors import ParityError
from parity.core.system.files import read_text
from parity.ports.record.swap import exchange, flush, locked, share

MANIFEST = "recorded_files.txt"
_OUR_NAMES = ("CMakeLists.txt", "cases", "suites", "runtime", "sources")
_MARK = "parity-staging-"
_STAGED = re.compile(r"new|old|\.tmp\w+|.*\.safetensors(\.pickle)?")


def listed_files(folder: Path) -> set[str]:
    """Returns the files that a recording's manifest names. Any other folder has none."""
    if not (folder / MANIFEST).is_file():
        return set()
    return {MANIFEST, *(line.strip() for line in read_text(folder / MANIFEST).splitlines())}


def _taken(path: Path) -> ParityError:
    return ParityError(f"{path} is not from a recording, so it stays. Name another folder.")


def _is_staging_of(folder: Path, path: Path) -> bool:
    prefix = f".{folder.name}."
    if not path.name.startswith(prefix) or path.is_symlink() or not path.is_dir():
        return False
    suffix = path.name.removeprefix(prefix)
    if suffix.startswith(_MARK):
        return True
    # Earlier releases put no mark into the name, so only the contents tell theirs from a backup.
    if not (re.fullmatch(r"[a-z0-9_]{8}", suffix) and (path / "new").is_dir()):
        return False
    return all(_STAGED.fullmatch(inner.name) for inner in path.iterdir())


def _discard(root: Path, folder: Path) -> None:
    """Deletes a staging folder, but first undoes a swap that stopped between its two renames."""
    if (root / "old").exists() and (root / "new").exists():
        (root / "old").rename(folder)
    shutil.rmtree(root, ignore_errors=True)


class Staging:
    """A hidden folder beside `folder`. Its `new` takes the place of `folder` at the end."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.resolve()
        if folder.exists() and not folder.is_dir():
            raise ParityError(f"{folder} cannot be written: it is a file.")
        if Path.cwd().resolve().is_relative_to(folder):
            raise ParityError(
                f"{folder} holds the current folder. A recording needs one of its own."
            )
        if not (folder / MANIFEST).is_file():
            for name in _OUR_NAMES:
                if (folder / name).exists():
                    raise _taken(folder / name)
        with self.alone(), ExitStack() as stack:
            self.root = Path(tempfile.mkdtemp(prefix=f".{folder.name}.{_MARK}", dir=folder.parent))
            # The lock ends with the process, which tells a live run from one that was killed.
            stack.enter_context(locked(self.root, waits=False))
            stack.callback(self._discard_own)
            self.new = self.root / "new"
            self.new.mkdir()
            self._cleanup = stack.pop_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps other runs from changing the folder, and clears what killed runs have left."""
        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.folder.parent, waits=True):
                self._clear_leftovers()
                yield
        except OSError as error:
            raise ParityError(f"{self.folder} cannot be written: {error.strerror}.") from error

    def _clear_leftovers(self) -> None:
        for path in sorted(self.folder.parent.iterdir()):
            # It may belong to another user, or to a run that is just ending.
            with suppress(PermissionError, FileNotFoundError):
                if _is_staging_of(self.folder, path):
                    with locked(path, waits=False) as is_abandoned:
                        if is_abandoned:
                            self._clear(path)

    def _clear(self, root: Path) -> None:
        try:
            _discard(root, self.folder)
        except OSError as error:
            raise ParityError(
                f"A run that did not finish has left the recording in {root / 'old'}, and it "
                f"cannot be moved back to {self.folder}: {error.strerror}. Move it, or delete it."
            ) from error

    def _others_in_the_folder(self) -> Iterator[Path]:
        """Yields each file, link and empty folder that the manifest does not list."""
        ours = listed_files(self.folder)
        for parent, folders, files in os.walk(self.folder):
            inner = [Path(parent, name) for name in folders]
            bare = [path for path in inner if path.is_symlink() or not any(path.iterdir())]
            for path in [*(Path(parent, name) for name in files), *bare]:
                if str(path.relative_to(self.folder)) not in ours:
                    yield path

    def _keep_the_others(self) -> None:
        """Links them into the new folder, so that the old one stays whole until it is replaced."""
        for path in self._others_in_the_folder():
            kept = self.new / path.relative_to(self.folder)
            if os.path.lexists(kept) and not (path.is_dir() and kept.is_dir()):
                raise _taken(path)
            kept.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir() and not path.is_symlink():
                kept.mkdir(exist_ok=True)
            else:
                share(path, kept)

    def publish(self) -> None:
        """Puts `new` in the place of the folder. If that fails, `close` restores the old one."""
        files = [path for path in self.new.rglob("*") if not path.is_dir()]
        names = sorted(str(path.relative_to(self.new)) for path in files)
        (self.new / MANIFEST).write_text("".join(f"{name}\n" for name in names), "utf-8")
        for path in (*files, self.new / MANIFEST):
            if not path.is_symlink():
                flush(path)
        self._keep_the_others()
        if self.folder.exists():
            shutil.copymode(self.folder, self.new)
            if exchange(self.new, self.folder):
                return
            self.folder.rename(self.root / "old")
        self.new.rename(self.folder)

    def _discard_own(self) -> None:
        # An old recording that cannot be moved back stays here, where the next run finds it.
        with suppress(OSError):
            _discard(self.root, self.folder)

    def close(self) -> None:
        self._cleanup.close()
