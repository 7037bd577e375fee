"""Build products on disk. Each is a folder that appears whole, and knows what it was made from."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from parity.build.compiler.stamps import MISSING, ChangeTimes, stamp_of
from parity.core.model.errors import ToolchainError
from parity.core.system.machine import MEGABYTE, positive_setting

_DEFAULT_LIMIT_MB = 4096
_SYMBOLS, _FINGERPRINTS = "symbols.json", "fingerprints.json"
# Part of every key. Raise it when a product has to record more than it did: the older ones are
# then never found, and are evicted in their turn.
_RULES = 3

# A stamp from stat(), which is cheap, and a digest, which decides when the stamps differ.
Fingerprint = tuple[str, str]
NEVER_FRESH: Fingerprint = ("", "")
_FOLDER = "folder"


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_RULES, *parts], default=str).encode()).hexdigest()[:24]


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        if not path.is_file():
            return _FOLDER if path.exists() else MISSING
        with path.open("rb") as file:
            while block := file.read(MEGABYTE):
                digest.update(block)
    except PermissionError:  # the compiler looked here too, and could read nothing
        return MISSING
    return digest.hexdigest()[:24]


@dataclass(frozen=True)
class Artifact:
    folder: Path
    symbols: frozenset[str]

    @property
    def product(self) -> Path:
        return self.folder / "product"

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """What was noted when it was published. That is thousands of paths, so it is read once."""
        recorded: dict[str, Any] = json.loads((self.folder / _FINGERPRINTS).read_bytes())
        return recorded

    def inputs(self) -> dict[str, Fingerprint]:
        return {path: (stamp, digest) for path, (stamp, digest) in self.recorded["inputs"].items()}

    def header_names(self) -> list[str]:
        """Returns the names that a precompiled header has searched for."""
        names: list[str] = self.recorded["header_names"]
        return names


class Cache:
    def __init__(self, root: Path, limit: int) -> None:
        self.root = root
        self.limit = limit
        # Only this folder is ours to delete: the root may be one that the user also works in.
        self._home = root / "builds-1"
        self._artifacts = self._home / "artifacts"
        self._scratch = self._home / "scratch"
        self._digests: dict[tuple[str, str], str] = {}
        self._used: set[Path] = set()

    @classmethod
    def from_environment(cls) -> Cache:
        root = os.environ.get("PARITY_CACHE_DIR") or platformdirs.user_cache_dir("torch-parity")
        limit = positive_setting("PARITY_CACHE_MB") or _DEFAULT_LIMIT_MB
        return cls(Path(root).expanduser().absolute(), limit * MEGABYTE)

    def unusable(self, reason: object) -> ToolchainError:
        return ToolchainError(
            f"The build cache {self.root} cannot be used: {reason}. "
            "Free some space there, or set PARITY_CACHE_DIR to a folder that you can write to."
        )

    def prepare(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._home.mkdir(mode=0o700, exist_ok=True)
            # What is in here gets loaded and run.
            if self._home.stat().st_uid != os.getuid():
                raise self.unusable("it belongs to another user")
            self._home.chmod(0o700)
            self._artifacts.mkdir(exist_ok=True)
        except OSError as error:
            raise self.unusable(error.strerror) from error

    @contextmanager
    def locked(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Keeps other runs from building. The kernel releases the lock if its holder dies."""
        lock = filelock.FileLock(self._home / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            on_wait()
            lock.acquire()
        try:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch.mkdir(exist_ok=True)
            yield
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
            lock.release()

    def scratch_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _fingerprint(self, path: str) -> Fingerprint:
        stamp = stamp_of(path)
        if (path, stamp) not in self._digests:
            self._digests[path, stamp] = _digest(Path(path))
        return stamp, self._digests[path, stamp]

    def fingerprints(self, paths: Iterable[str], started_ns: int) -> dict[str, Fingerprint]:
        """Fingerprints the inputs of some work. One that changed meanwhile never matches."""
        found = {path: self._fingerprint(path) for path in paths}
        changed = ChangeTimes(self._scratch)
        for path, (_, digest) in found.items():
            is_file = digest not in (MISSING, _FOLDER)
            if is_file and started_ns <= changed.of(path) <= time.time_ns():
                found[path] = NEVER_FRESH
        return found

    @staticmethod
    def merged_inputs(
        own: dict[str, Fingerprint], parts: Iterable[Artifact]
    ) -> dict[str, Fingerprint]:
        """Those of a product of `parts`. It is never fresh if they saw two versions of one file."""
        inputs = dict(own)
        for part in parts:
            for path, fingerprint in part.inputs().items():
                agree = inputs.setdefault(path, fingerprint)[1] == fingerprint[1]
                inputs[path] = fingerprint if agree else NEVER_FRESH
        return inputs

    def folder_of(self, texts: Mapping[str, str]) -> Path:
        """A folder with these small files, whose path depends on nothing else."""
        folder = self._home / f"files-{key_of(texts)}"
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=self._home) as scratch:
                for name, text in texts.items():
                    (file := Path(scratch, "staged", name)).parent.mkdir(
                        parents=True, exist_ok=True
                    )
                    file.write_text(text)
                with suppress(OSError):  # another run has been faster
                    Path(scratch, "staged").rename(folder)
        return folder

    def _matches(self, path: str, recorded: Fingerprint) -> bool:
        if recorded[0] == MISSING and not os.access(path, os.F_OK):  # quicker than a failing stat
            return True
        return stamp_of(path) == recorded[0] or self._fingerprint(path)[1] == recorded[1]

    def _is_fresh(self, artifact: Artifact) -> bool:
        recorded = artifact.recorded
        files = {**recorded["inputs"], str(artifact.product): recorded["product"]}
        return all(self._matches(path, fingerprint) for path, fingerprint in files.items())

    def find(
        self, key: str, wanted: Callable[[frozenset[str]], int] | None = None
    ) -> Artifact | None:
        """Returns the fresh artifact under `key` whose symbols score highest, and above zero."""
        candidates = []
        # A damaged artifact, or one that another run is evicting, is just not found.
        for folder in self._artifacts.glob(f"{key}-*"):
            with suppress(OSError, ValueError):
                symbols = frozenset(json.loads((folder / _SYMBOLS).read_bytes()))
                if (score := wanted(symbols) if wanted else 1) > 0:
                    candidates.append((score, folder.stat().st_mtime_ns, Artifact(folder, symbols)))
        for *_, artifact in sorted(candidates, key=lambda item: item[:2], reverse=True):
            with suppress(OSError, ValueError):
                if self._is_fresh(artifact):
                    os.utime(artifact.folder)
                    self._used.add(artifact.folder)
                    return artifact
        return None

    def publish(
        self,
        key: str,
        product: Path,
        inputs: dict[str, Fingerprint],
        symbols: Iterable[str] = (),
        header_names: Iterable[str] = (),
    ) -> Artifact:
        staged = Artifact(self.scratch_folder(), frozenset(symbols))
        product.rename(staged.product)
        recorded = {
            "inputs": inputs,
            "product": self._fingerprint(str(staged.product)),
            "header_names": sorted(header_names),
        }
        (staged.folder / _FINGERPRINTS).write_text(json.dumps(recorded))
        (staged.folder / _SYMBOLS).write_text(json.dumps(sorted(staged.symbols)))
        folder = staged.folder.rename(self._artifacts / f"{key}-{os.urandom(6).hex()}")
        self._used.add(folder)
        return Artifact(folder, staged.symbols)

    def sizes(self) -> dict[Path, int]:
        """Returns the size of each artifact, from the least to the most recently used."""
        folders = sorted(self._artifacts.glob("*"), key=lambda folder: folder.stat().st_mtime_ns)
        return {folder: sum(file.stat().st_size for file in folder.iterdir()) for folder in folders}

    def trim(self) -> None:
        """Evicts down to the limit, sparing what this run uses."""
        sizes = self.sizes()
        excess = sum(sizes.values()) - self.limit
        for folder, size in sizes.items():
            if excess > 0 and folder not in self._used:
                shutil.rmtree(folder)
                excess -= size

    def clear(self) -> None:
        with self.locked():
            for folder in self.sizes():
                shutil.rmtree(folder)
