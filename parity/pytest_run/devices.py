"""The device types that a run covers."""

from functools import cache

import torch

from parity.model.errors import ParityError
from parity.system.forks import Death, in_fork


def _available() -> list[str]:
    device = torch.accelerator.current_accelerator(check_available=True)
    return [device.type] if device else []


@cache
def _accelerator() -> list[str]:
    """Asked in a fork: a process that has opened the driver cannot hand it to its own forks."""
    if torch.accelerator.current_accelerator() is None:
        return []
    found = in_fork(_available)
    return _available() if isinstance(found, Death) else found


def works_in_a_fork(devices: list[str]) -> bool:
    """Not once this process has used an accelerator, or run a backward pass beside one."""

    def backward() -> None:
        for device in devices:
            torch.ones((), device=device, requires_grad=True).exp().backward()

    return not _accelerator() or in_fork(backward) is None


def chosen_devices(setting: str | None) -> list[str]:
    if setting is None:
        return ["cpu", *_accelerator()]
    return list(dict.fromkeys(name.strip().lower() for name in setting.split(",") if name.strip()))


def require_available(devices: list[str]) -> None:
    """A missing device fails the run, since skipping it would look like agreement."""
    for device in devices:
        if device != "cpu" and device not in _accelerator():
            available = ", ".join(["cpu", *_accelerator()])
            raise ParityError(
                f"--parity-device names {device!r}, but this torch has only: {available}."
            )
