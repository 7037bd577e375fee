import torch

CPP = "softmax_online"


def original(out, x, rows, n, scale):
    return torch.softmax(x * scale, dim=-1)


def inputs(rows=4, n=32):
    if min(rows, n) < 1:
        raise ValueError("sizes must be positive")
    return torch.zeros(rows, n), torch.randn(rows, n), rows, n, 1.5
