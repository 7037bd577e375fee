"""The type of device that an exported model is bound to."""

import json
import zipfile
from pathlib import Path


def _device_of_package(file: Path) -> str | None:
    try:
        with zipfile.ZipFile(file) as package:
            names = [name for name in package.namelist() if name.endswith("metadata.json")]
            devices = {json.loads(package.read(name)).get("AOTI_DEVICE_KEY") for name in names}
    except (OSError, ValueError, zipfile.BadZipFile):  # loading the case says what is wrong with it
        return None
    devices.discard(None)
    return str(devices.pop()) if len(devices) == 1 else None


def device_of_export(file: Path) -> str | None:
    """None if it runs on any device, or is no exported model."""
    suffix = file.suffix.lower()
    if suffix == ".onnx":
        return "cpu"  # the session that is made for a file has no other provider
    return _device_of_package(file) if suffix == ".pt2" else None
