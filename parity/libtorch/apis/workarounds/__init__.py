"""The C++ that avoids each known difference, with a call that proves it."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from parity.libtorch.apis.workarounds.workaround import Workaround

_TOPICS = ("attention", "layers", "modules", "optim", "data", "tensors")


@cache
def workarounds() -> dict[str, Workaround]:
    """Returns each workaround, by the id of every known difference that it is for."""
    modules = (import_module(f"{__name__}.{topic}") for topic in _TOPICS)
    found = (each for module in modules for each in vars(module).values())
    return {name: each for each in found if isinstance(each, Workaround) for name in each.ids}
