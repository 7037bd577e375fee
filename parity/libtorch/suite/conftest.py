from parity.core.system.heap import long_lived

with long_lived():
    import torch  # noqa: F401
