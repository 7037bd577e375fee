import torch

CPP = "selective_scan"


def original(out, last_state, x, dt, a, b, c, skip, steps, channels, states):
    h = torch.zeros_like(a)
    ys = []
    for t in range(steps):
        h = torch.exp(dt[t, :, None] * a) * h + (dt[t] * x[t])[:, None] * b[t]
        ys.append(h @ c[t] + skip * x[t])
    return torch.stack(ys), h


def inputs(steps=16, channels=4, states=8):
    if min(steps, channels, states) < 1:
        raise ValueError("sizes must be positive")
    out, last_state = torch.zeros(steps, channels), torch.zeros(channels, states)
    x, dt = torch.randn(steps, channels), 0.05 + 0.5 * torch.rand(steps, channels)
    a = -0.5 - torch.rand(channels, states)
    b, c = torch.randn(steps, states), torch.randn(steps, states) / states**0.5
    return out, last_state, x, dt, a, b, c, torch.randn(channels), steps, channels, states
