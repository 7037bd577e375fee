import torch

CPP = "sliding_peak"


def original(out, x, n, window):
    return x.abs().unfold(0, window, 1).amax(-1)


def inputs(n=32, window=4):
    if min(n, window) < 1:
        raise ValueError("sizes must be positive")
    if window > n:
        raise ValueError("the window must fit in the signal")
    return torch.zeros(n - window + 1), torch.randn(n), n, window
