import torch

CPP = "add_rms_norm"


def original(out, summed, x, residual, gain, rows, dim, eps):
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + eps) * gain, total


def inputs(rows=4, dim=64):
    if min(rows, dim) < 1:
        raise ValueError("sizes must be positive")
    out, summed = torch.zeros(rows, dim), torch.zeros(rows, dim)
    x, residual = torch.randn(rows, dim), torch.randn(rows, dim)
    return out, summed, x, residual, torch.randn(dim), rows, dim, 1e-5
