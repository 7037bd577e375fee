"""The device types that a run covers."""

import torch

from parity.model.errors import ParityError


def _accelerator() -> list[str]:
    device = torch.accelerator.current_accelerator(check_available=True)
    return [device.type] if device else []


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
