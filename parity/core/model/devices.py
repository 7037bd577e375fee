"""The names of devices, and what their errors say."""

import re

STAND_IN = "stand_in"
ABOUT_THE_STAND_IN = (
    f"{STAND_IN} is no GPU: it runs the CPU's kernels under an accelerator's rules."
)
ASSERT_MARK = "device-side assert"
_MIXED = re.compile(r"on the same device|Expected a (generator on|'\w+' device type for generator)")
# What the CPU's kernels raise where an accelerator's assert.
_BAD_VALUE = re.compile(r"out of (range|bounds)|between 0 and 1|invalid max index")


def type_of(device: str) -> str:
    return device.partition(":")[0]


def mixes_devices(error: str | None) -> bool:
    return bool(error and _MIXED.search(error))


def would_assert(error_on_cpu: str | None) -> bool:
    return bool(error_on_cpu and _BAD_VALUE.search(error_on_cpu))
