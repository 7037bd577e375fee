"""Asks torch.library.opcheck whether an operator is registered as torch.compile needs it."""

from __future__ import annotations

from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef

from parity.core.model.case import Step
from parity.core.model.notes import Note, Remark
from parity.core.system.watchdog import watchdog
from parity.core.values.placement import stays_on_cpu
from parity.core.values.tensors import map_leaves

_LONGEST = 240


def is_operator(port: object) -> bool:
    return isinstance(port, torch._ops.OpOverload | torch._ops.OpOverloadPacket | CustomOpDef)


def opcheck_findings(operator: Any, step: Step, device: str) -> list[Note]:
    if not is_operator(operator):
        return []

    def placed(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        own = value.detach().to("cpu" if stays_on_cpu(value) else device, copy=True)
        return own.requires_grad_(value.requires_grad)

    args, kwargs = map_leaves((step.args, dict(step.kwargs)), placed)
    watchdog.slowdown = 5
    try:
        with watchdog:
            if isinstance(operator, torch._ops.OpOverloadPacket):  # it takes one overload only
                overload = torch._C._jit_resolve_packet(
                    operator._qualified_op_name, *args, **kwargs
                )
                operator = getattr(operator, overload)
            outcomes: dict[str, Any] = torch.library.opcheck(
                operator, args, kwargs, raise_exception=False
            )
    except Exception as error:
        outcomes = {"could not start": error}
    tests: dict[str, list[str]] = {}
    for test, outcome in outcomes.items():
        if outcome != "SUCCESS":
            tests.setdefault(" ".join(str(outcome).split())[:_LONGEST], []).append(test)
    return [Remark.OPCHECK(tests=tuple(names), error=text) for text, names in tests.items()]
