"""A forward pass, a backward pass and an optimizer step in plain C, against autograd and AdamW."""

import torch
import torch.nn.functional as F

import parity


def forward(y, hidden, x, w1, w2, rows, inputs, width):
    """It reads neither `y` nor `hidden`, so its two results fill them."""
    activations = F.linear(x, w1).tanh()
    return activations @ w2, activations


def backward(dw1, dw2, y, hidden, target, x, w1, w2, rows, inputs, width):
    """It reads the gradients, which C++ adds to. Only C++ needs the saved `y` and `hidden`."""
    w1, w2 = w1.requires_grad_(), w2.requires_grad_()
    F.mse_loss(F.linear(x, w1).tanh() @ w2, target).backward()
    return dw1 + w1.grad, dw2 + w2.grad


def adamw(w, mean, square, dw, n, step, rate):
    """It works in place, as C++ does."""
    optimizer = torch.optim.AdamW([w], lr=rate)
    optimizer.state[w] = {"step": torch.tensor(step - 1.0), "exp_avg": mean, "exp_avg_sq": square}
    w.grad = dw
    optimizer.step()


torch.manual_seed(0)
sizes = rows, inputs, width = 5, 3, 7
x, target = torch.randn(rows, inputs), torch.randn(rows)
w1, dw1, mean = torch.randn(3, width, inputs)
w2, dw2 = torch.randn(2, width)
y, hidden = forward(None, None, x, w1, w2, *sizes)

suite = parity.Suite(cpp="net.c", libtorch=False)
suite.function(
    "forward",
    python=forward,
    cpp="forward",
    inputs=[(torch.zeros(rows), torch.zeros(rows, width), x, w1, w2, *sizes)],
)
suite.function(
    "backward",
    python=backward,
    cpp="backward",
    inputs=[(dw1, dw2, y, hidden, target, x, w1, w2, *sizes)],
)
suite.function(
    "adamw",
    python=adamw,
    cpp="adamw",
    inputs=[(w1, mean, mean**2, dw1, w1.numel(), step, 0.01) for step in (1, 2, 100)],
)
