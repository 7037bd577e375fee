"""Verifies the labels: each trigger must fail on the buggy operator and pass on the fixed one.

Run as `python -m benchmarks.operator_bugs.triggers`.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, randn, tensor
from torch.testing import assert_close

from .catalogue import BUGS, Bug, load
from .forking import complaint

Operator = Callable[..., Any]
# Returns what it observes of an operator or of its reference.
Trigger = Callable[[Operator], Any]


def gradients(op: Operator, *arguments: Any) -> tuple[Tensor, ...]:
    leaves = [
        a.requires_grad_() for a in arguments if isinstance(a, Tensor) and a.is_floating_point()
    ]
    out = op(*arguments)
    return torch.autograd.grad(out, leaves, randn(out.shape, dtype=out.dtype))


def fake_strides(op: Operator) -> bool:
    arguments = (randn(2, 3, 4).mT, randn(4), torch.rand(4))
    fake = op(*(a.to("meta") for a in arguments), 1e-5)
    return bool(fake.stride() == op(*arguments, 1e-5).stride())


def sliding_window(op: Operator) -> Any:
    hidden = torch.full((640, 640), -math.inf)
    return op(
        randn(1, 640, 4), randn(1, 640, 4), randn(1, 640, 4), hidden.triu(1) + hidden.tril(-9)
    )


def stale_memory(op: Operator) -> Any:
    torch.use_deterministic_algorithms(True)  # fills every new tensor with NaN
    return op(randn(1, 2, 2), randn(1, 2, 3), randn(1, 3, 2), 0.0)


def compiled_write(op: Operator) -> Any:
    def step(weight: Tensor, x: Tensor) -> Tensor:
        out = torch.zeros(4)
        op(out, weight, x)
        return out + 1

    return torch.compile(step, backend="aot_eager", fullgraph=True)(randn(4, 8), randn(8))


def overrun(op: Operator) -> Tensor:
    # Slices of longer tensors, so that the overrun lands where it can be seen.
    positions, queries = torch.arange(8), randn(8, 2, 4)
    op(positions[:4], queries[:4], randn(8, 4))
    return queries


def matrix_update(op: Operator) -> Tensor:
    param = randn(4, 4)
    op(param, randn(4, 4), torch.zeros(4, 4), torch.zeros(4, 4), 0.1, 0.9, 0.999, 1e-8, 1)
    return param


def shared_gradient(op: Operator) -> Tensor:
    grad = randn(2, 4)
    op(randn(2, 4, requires_grad=True), 1.0).backward(grad)
    return grad


def small_difference(op: Operator) -> Any:
    x, target = randn(4, 3, dtype=torch.float64), tensor([0, 1, 2, 0])
    return ((op(x + 1e-8, target) - op(x, target)) / 1e-8).float()


def hessian(op: Operator) -> Any:
    return torch.autograd.functional.hessian(op, tensor([5.0, 0, 7, 0]))


def race(op: Operator) -> list[Tensor]:
    torch.set_num_threads(2)
    x, weight = randn(2048, 1, 256).double(), randn(1, 1, 3).double()
    return [gradients(op, x, weight)[1] for _ in range(20)]


TRIGGERS: dict[str, Trigger] = {
    "rms_norm": lambda op: op(randn(4, 24)[:, :8], randn(8), 1e-6),
    "layer_norm": lambda op: op(randn(65536, 16), randn(16), randn(16), 1e-5),
    "group_norm": lambda op: op(torch.rand(1, 4, 512, 512), 1, 1e-5),
    "batch_norm": fake_strides,
    "log_softmax": lambda op: op(randn(2, 10)),
    "alibi_softmax": lambda op: op(randn(2, 2, 3, 4), randn(3, 4), 8.0),
    "attention": sliding_window,
    "max_pool1d": lambda op: op(tensor([[[1, math.nan]]]), 2, 2),
    "embedding_bag": lambda op: op(randn(4, 2), tensor([0, 1, 2]), tensor([0, 1, 1])),
    "roi_align": lambda op: op(randn(1, 4, 4), tensor([[1, 1, 1.25, 1.25]]), 2, True),
    "baddbmm": stale_memory,
    "gemv_out": compiled_write,
    "rotary_embedding": overrun,
    "adam_step": matrix_update,
    "scaled_softmax": shared_gradient,
    "nll_loss": small_difference,
    "scatter_mul": lambda op: gradients(op, tensor([[0.0], [3.0]]), tensor([0, 0]), 1),
    "prod": hessian,
    "unfold": lambda op: gradients(op, randn(1, 1, 4, 4), 3, 1, 0),
    "resize_nearest": lambda op: gradients(op, randn(1, 1, 8), 2),
    "conv1d": race,
    "lfilter": lambda op: gradients(lambda *a: op(*a).T, randn(3, 8), tensor([0.5])),
    "three_interpolate": lambda op: gradients(
        op, randn(1, 2, 4), torch.rand(1, 6, 3), torch.randint(4, (1, 6, 3))
    ),
    "pdist": lambda op: gradients(op, randn(0, 3)),
}


def compare(bug: Bug, operator: Operator) -> None:
    observed = []
    for op in (operator, bug.reference):
        torch.manual_seed(0)
        observed.append(TRIGGERS[bug.name](op))
    assert_close(*observed, equal_nan=True)


def main() -> int:
    load()
    wrong = 0
    for bug in BUGS:
        buggy, fixed = (
            complaint(partial(compare, bug, getattr(version, bug.name)))
            for version in (torch.ops.buggy, torch.ops.fixed)
        )
        if buggy and not fixed:
            print(f"ok     {bug.name}: {buggy.splitlines()[0]}")
        else:
            wrong += 1
            print(f"WRONG  {bug.name}: {f'the fix fails: {fixed}' if fixed else 'no failure'}")
    print(f"{len(BUGS) - wrong} of {len(BUGS)} labels hold")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
