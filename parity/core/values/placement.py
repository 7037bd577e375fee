"""Which device the tensors of a call go to."""

import torch

_MARK = "_parity_stays_on_cpu"
_current = "cpu"


def on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    """An argument that stays on the CPU whatever the device, as the lengths of sequences must."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"parity.on_cpu takes one tensor, not a {type(tensor).__name__}.")
    marked = tensor.detach().requires_grad_(tensor.requires_grad)
    setattr(marked, _MARK, True)
    return marked


def stays_on_cpu(tensor: torch.Tensor) -> bool:
    return hasattr(tensor, _MARK)


def device() -> torch.device:
    """Inside an original: the device that its case is running on."""
    return torch.device(_current)


def run_on(name: str) -> None:
    global _current
    _current = name
