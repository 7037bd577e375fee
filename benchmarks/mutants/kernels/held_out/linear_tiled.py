import torch
import torch.nn.functional as F

CPP = "linear_tiled"


def original(out, x, w, bias, rows, cols, depth):
    return F.linear(x, w, bias)


def inputs(rows=8, cols=16, depth=32):
    if min(rows, cols, depth) < 1:
        raise ValueError("sizes must be positive")
    x = torch.randn(rows, depth)
    w = torch.randn(cols, depth) / depth**0.5
    return torch.zeros(rows, cols), x, w, torch.randn(cols), rows, cols, depth
