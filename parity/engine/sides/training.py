"""What a training loop holds besides its weights. cpp/include/parity/training.h reads C++'s."""

from typing import Any

import torch
from torch import nn

from parity.core.values.snapshot import Snapshot


def model_of(subject: Any) -> nn.Module | None:
    """Of an object that is no module itself."""
    model = (
        None if isinstance(subject, nn.Module) else getattr(subject, "__dict__", {}).get("model")
    )
    return model if isinstance(model, nn.Module) else None


def read_training(subject: Any) -> dict[str, dict[str, Any]]:
    """By the name of each parameter: its gradient, its group's options and its state."""
    model, attributes = model_of(subject), getattr(subject, "__dict__", {}).values()
    optimizers = [each for each in attributes if isinstance(each, torch.optim.Optimizer)]
    if model is None:
        return {}
    found = {}
    for name, parameter in model.named_parameters():
        facts: dict[str, Any] = {"gradient": parameter.grad}
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                facts |= group if any(each is parameter for each in group["params"]) else {}
            facts |= optimizer.state.get(parameter, {})
        found[name] = {k: Snapshot.of(v) if torch.is_tensor(v) else v for k, v in facts.items()}
    return found
