"""Checks that C++ written against libtorch does what its Python original does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parity.engine.sides.inside import tap, weights_file
    from parity.libtorch.traps.audit import audit
    from parity.ports.suite import Suite, call, device, on_cpu, wrap_functional

__all__ = ["Suite", "audit", "call", "device", "on_cpu", "tap", "weights_file", "wrap_functional"]
_HOMES = {
    "audit": "libtorch.traps.audit",
    "tap": "engine.sides.inside",
    "weights_file": "engine.sides.inside",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that the pytest plugin and `--help` do not import torch.
    if name in __all__:
        home = _HOMES.get(name, "ports.suite")
        return getattr(import_module(f"parity.{home}"), name)
    raise AttributeError(f"module 'parity' has no attribute {name!r}")
