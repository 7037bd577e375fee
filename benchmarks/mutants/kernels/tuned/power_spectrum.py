import torch

CPP = "power_spectrum"


def original(out, x, rows, n):
    power = torch.fft.rfft(x).abs().square() / n
    k = torch.arange(n // 2 + 1)
    return torch.where((k == 0) | (2 * k == n), power, 2 * power)


def inputs(rows=2, n=32):
    if min(rows, n) < 1:
        raise ValueError("sizes must be positive")
    return torch.zeros(rows, n // 2 + 1), torch.randn(rows, n), rows, n
