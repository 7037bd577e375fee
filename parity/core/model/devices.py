"""The names of devices, and what their errors say."""

import re

STAND_IN = "stand_in"
ABOUT_THE_STAND_IN = (
    f"{STAND_IN} is no GPU: it runs the CPU's kernels under an accelerator's rules."
)
# torch ends every other error of CUDA with advice on "device-side assertions".
_ASSERT = re.compile(r"device-side assert\b(?: triggered)?(.*)")
_MIXED = re.compile(r"on the same device|Expected a (generator on|'\w+' device type for generator)")
# What the CPU's kernels raise where an accelerator's assert.
_BAD_VALUE = re.compile(r"out of (range|bounds)|between 0 and 1|invalid max index")


def type_of(device: str) -> str:
    return device.partition(":")[0]


def is_assert(error: str | None) -> bool:
    return place_of_assert(error or "") is not None


def place_of_assert(output: str) -> str | None:
    """What follows the last mention of a device-side assert on its line, if there is one."""
    places: list[str] = _ASSERT.findall(output)
    return places[-1] if places else None


def mixes_devices(error: str | None) -> bool:
    return bool(error and _MIXED.search(error))


def would_assert(error_on_cpu: str | None) -> bool:
    return bool(error_on_cpu and _BAD_VALUE.search(error_on_cpu))
