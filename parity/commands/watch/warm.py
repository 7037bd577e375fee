"""A process that holds the installed modules, and none of the user's. Each run is a fork of it."""

from __future__ import annotations

import gc
import signal
import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module

from parity.commands.watch.files import Stamp, stamp_of
from parity.commands.watch.messages import Report, Request
from parity.core.system.forks import Death, Forks, in_fork
from parity.core.system.heap import long_lived

# Importing it changes the process, so it has to come when the tests say so.
_CHANGES_THE_PROCESS = "torch.testing._internal.common_utils"
_ALWAYS_SAFE = ("torch", "pytest")


def _run(request: Request) -> Report:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    from parity.commands.watch.observer import Observer

    return Observer(request).run()


def _serve(task: Request | list[str]) -> list[Report | Death]:
    """Runs pytest or imports modules. The list tells a run's death from this process's own."""
    if isinstance(task, Request):
        return [in_fork(lambda: _run(task))]
    gc.collect()  # or the last report, which a traceback holds, would be frozen too
    with long_lived(), warnings.catch_warnings(record=True):
        for name in task:
            with suppress(Exception):  # the run then imports it, and shows why it fails
                import_module(name)
    return []


class WarmProcess:
    def __init__(self) -> None:
        self._forks = Forks(_serve, 1, 0, blames_any_crash=True)
        self._stamps: dict[str, Stamp] = {}

    @property
    def is_warm(self) -> bool:
        return bool(self._stamps)

    @property
    def is_stale(self) -> bool:
        return any(stamp_of(file) != stamp for file, stamp in self._stamps.items())

    def preload(self, modules: Mapping[str, str]) -> None:
        """Imports the modules for later runs. `modules` maps each name to its file."""
        if _CHANGES_THE_PROCESS in modules:
            modules = {n: file for n, file in modules.items() if n.split(".")[0] in _ALWAYS_SAFE}
            names = list(_ALWAYS_SAFE)
        else:
            names = [name for name, file in modules.items() if file not in self._stamps]
        self._stamps = {file: stamp_of(file) for file in modules.values()} | self._stamps
        if isinstance(self._forks.ask(names), Death):
            self.reset()

    def run(self, request: Request) -> Report | Death:
        answer = self._forks.ask(request)
        return answer if isinstance(answer, Death) else answer[0]

    def reset(self) -> None:
        """The next run starts as cold as a fresh one."""
        self._forks.close()
        self._stamps = {}
