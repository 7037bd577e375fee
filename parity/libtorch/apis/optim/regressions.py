"""Regression samples of the optimizers and schedulers."""

from typing import Any

import torch
from torch import inf, ones

import parity
from parity.libtorch.apis.regressions import Regressions

suite = Regressions("torch::optim")
ADAPTIVE, PLATEAU = ("Adagrad", "Adam", "AdamW", "RMSprop"), "ReduceLROnPlateauScheduler"
x, wide = ones(1), ones(1, dtype=torch.float64)
z = torch.tensor([[0.46764660526991575 + 0.18874383996474456j]], dtype=torch.complex128)
other_z = torch.tensor([1.089648797921442 - 0.20748556905971358j], dtype=torch.complex128)
closure_step = "step", parity.call(1, closure=True)


def group(parameter: torch.Tensor, **options: Any) -> dict[str, Any]:
    return {"params": [parameter], **options}


# optimizer-group-default
suite.object("Adagrad", [group(x, lr=0.01)], lr=0.3)("step")
suite.object("Adam", [group(wide, lr=0.001)], lr=0.3)("step")
suite.object("AdamW", [group(x, amsgrad=False)], amsgrad=True)("step")
suite.object("LBFGS", [group(wide, tolerance_grad=1e-07)], tolerance_grad=inf)(closure_step)
suite.object("RMSprop", [group(x, lr=0.01)], lr=0.1)("step")
suite.object("SGD", [group(x, lr=0.001)], lr=0.1)("step")

# optimizer-complex
for kind in ADAPTIVE:
    suite.object(kind, [other_z if kind == "AdamW" else z])("step")

# sgd-tied-momentum
suite.object("SGD", [x, x], lr=0.1, momentum=0.01)("step")

# optimizer-foreach-tied
for kind in (*ADAPTIVE, "SGD"):
    suite.object(kind, [x, x], lr=0.1, weight_decay=0.5)("step")

# optimizer-reload-tied
suite.object("SGD", [wide, wide], momentum=0.5, dampening=0.5)("step", "reload", "step")
suite.object("Adagrad", [wide, wide])("reload", ("step", parity.call(1, unused=0)))
suite.object("LBFGS", [wide, wide], tolerance_grad=1.0)(closure_step, "reload", closure_step)
for kind, tied in (("Adam", x), ("AdamW", wide), ("RMSprop", x)):
    suite.object(kind, [tied, tied])("step", "reload", "step")

# optimizer-load-dtype
suite.object("SGD", [group(wide, momentum=1.0)])("step", ("reload", torch.float32))
suite.object("LBFGS", [wide], history_size=1)(closure_step, ("reload", torch.float32))
for kind in ("Adagrad", "Adam", "AdamW"):
    suite.object(kind, [wide])("step", ("reload", torch.float32))

# optimizer-load-keeps-state
suite.object("SGD", [wide], momentum=0.1)("save", "step", "load", "step")
for kind in ("Adam", "AdamW"):
    suite.object(kind, [ones(2).double()])("save", ("step", 2), ("step", 2), "load", "step")

# optimizer-gradient-views
suite.object("AdamW", [wide])(("step", parity.call(2, views=True)))

# adagrad-added-group
suite.object("Adagrad", [group(ones(1, 1))])(("add_param_group", group(x)), "step")

for kind in (*ADAPTIVE, "SGD"):
    # optimizer-empty-check
    suite.object(kind, [])("step")
    # optimizer-overlap-check
    suite.object(kind, [group(x), group(x)])("step")
# optimizer-empty-check
suite.object("LBFGS", [])("options")

# adam-group-betas-check
suite.object("Adam", [group(x, betas=(1.0, 0.5))])("step")
suite.object("AdamW", [group(ones(1, 1))])(("add_param_group", group(x, betas=(1.0, 0.5))), "step")

# lbfgs-group-max-eval
suite.object("LBFGS", [group(x, max_eval=None)])("options")

# lbfgs-negative-max-iter
suite.object("LBFGS", [wide], max_iter=-1)("options")

# lbfgs-line-search-budget
wolfe: dict[str, Any] = {"line_search_fn": "strong_wolfe"}
ramp = torch.linspace(-1, 2, 3, dtype=torch.float64)
suite.object("LBFGS", [wide], **wolfe, lr=inf)(closure_step)
suite.object("LBFGS", [ramp], **wolfe, max_eval=1)(("step", parity.call(2, closure=True)))

# lbfgs-narrow-bracket
near = torch.tensor([0.5 + 1e-10], dtype=torch.float64)
exact = {"tolerance_grad": 0.0, "tolerance_change": 0.0}
suite.object("LBFGS", [near], lr=3.0, **exact, **wolfe)(closure_step)

# lbfgs-no-history
suite.object("LBFGS", [x], history_size=0)(closure_step)

# lbfgs-negative-history
suite.object("LBFGS", [wide], lr=inf, history_size=-1)(closure_step)

# lbfgs-complex
suite.object("LBFGS", [other_z])(closure_step)

# lbfgs-save-early
suite.object("LBFGS", [x])(closure_step, "reload")

# lbfgs-rate-check
suite.object("LBFGS", [x], lr=-0.1)(closure_step)

# lbfgs-zero-rate-check
suite.object("LBFGS", [wide], **wolfe, lr=0.0)(closure_step)

# step-lr-late
suite.object("StepLR", [1.0], step_size=1)(("step", [1.0]))

# step-lr-zero
suite.object("StepLR", [], step_size=0)(("step", [1.0, 1.0]))

# No known difference covers these, so they show any other fault of either option.
suite.object(PLATEAU, [1.0], patience=0, mode="max")(("step", [1.0, 2.0, 1.5]))
suite.object(PLATEAU, [1.0], patience=0, threshold=0.5, threshold_mode="abs")(("step", [4.0, 3.0]))

# plateau-added-group
suite.object(PLATEAU, [1e-08], patience=1, min_lr=2.0)(
    ("add_param_group", 0.75), ("step", [1.0] * 3)
)

# plateau-max-absolute
suite.object(PLATEAU, [1.0], patience=0, mode="max", threshold_mode="abs")(("step", [1.0, 1.0]))

# plateau-max-start
suite.object(PLATEAU, [0.5], patience=0, mode="max")(("step", [-1.125]))

# plateau-min-start
suite.object(PLATEAU, [0.5], threshold=1.0)(("rates_reached", [-8.0] * 11))

# plateau-float-metric
suite.object(PLATEAU, [1e-08], threshold=0.0)(
    ("step", [1.0, 2.0, 1.0, 0.99999999, 0.99999999, 1.0]), ("set_lr", 0.75), ("step", [1.0] * 6)
)
