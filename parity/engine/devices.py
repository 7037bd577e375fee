"""The devices that a run covers."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import BinaryIO

import torch

from parity.build.compiler.cache import Cache
from parity.build.compiler.progress import Progress
from parity.build.compiler.stand_in import build_stand_in
from parity.core.model.devices import STAND_IN, type_of
from parity.core.model.errors import ParityError
from parity.core.system.forks import ask_driver, in_fork
from parity.core.system.toolchain import Toolchain
from parity.engine.sides import stand_in
from parity.engine.sides.load_extension import redirect_builds


def _count() -> int:
    return torch.accelerator.device_count() if torch.accelerator.is_available() else 0


@cache
def _accelerator() -> list[str]:
    """Its type, then each of its devices."""
    if (found := torch.accelerator.current_accelerator()) is None:
        return []
    count = ask_driver(_count)
    return [found.type, *(f"{found.type}:{index}" for index in range(count))] if count else []


def chosen_devices(setting: str | None) -> list[str]:
    if setting is None:
        return ["cpu", *(name for name in _accelerator()[:1] if name != STAND_IN)]
    names = setting.lower().replace(",", " ").split()
    return list(dict.fromkeys("cpu" if name == "cpu:0" else name for name in names))


@cache
def _stand_in_library() -> BinaryIO:
    """It stays open, so that a worker can still load it after another run has evicted it."""
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise ParityError(
            f"torch has room for one plug-in device, and {taken} is installed. To use {STAND_IN}, "
            "set TORCH_DEVICE_BACKEND_AUTOLOAD=0."
        )
    toolchain, builds = Toolchain.from_environment(), Cache.from_environment()
    library = build_stand_in(toolchain, builds, Progress(sys.stderr))
    stand_in.register(f"/proc/{os.getpid()}/fd/{library.fileno()}")
    redirect_builds()
    _accelerator.cache_clear()
    return library


def load_stand_in(devices: Sequence[str]) -> None:
    """If it is among them. torch takes no new device after its first backward pass."""
    if STAND_IN not in (types := set(map(type_of, devices))):
        return
    if others := sorted(types - {"cpu", STAND_IN}):
        raise ParityError(
            f"torch takes one kind of accelerator at once, so run {STAND_IN} and {others[0]} apart."
        )
    _stand_in_library()


def require_available(devices: Sequence[str]) -> None:
    """A missing device fails the run, since skipping it would look like agreement."""
    for device in devices:
        if device != "cpu" and device not in _accelerator():
            names = ", ".join(dict.fromkeys(["cpu", *_accelerator(), STAND_IN]))
            raise ParityError(f"The run names {device!r}, but the only devices here are: {names}.")


def _exercise(devices: Sequence[str]) -> None:
    torch.accelerator.current_stream()  # as an optimizer's step does, on any device
    for device in devices:
        torch.ones((), device=device, requires_grad=True).exp().backward()


def works_in_a_fork(devices: Sequence[str]) -> bool:
    """Not once this process has used an accelerator, or run a backward pass beside one."""
    if not _accelerator() or in_fork(lambda: _exercise(devices)) is None:
        return True
    try:
        _exercise(devices)
    except RuntimeError as error:
        problem = str(error).partition("\n")[0]
        raise ParityError(f"No backward pass runs on {', '.join(devices)}: {problem}") from error
    return False
