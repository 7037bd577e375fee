import torch

CPP = "streaming_fir"


def original(out, next_history, x, history, h, n, taps):
    signal = torch.cat([history, x])
    return signal[1:].unfold(0, taps, 1) @ h.flip(0), signal[n:]


def inputs(n=32, taps=8):
    if min(n, taps) < 1:
        raise ValueError("sizes must be positive")
    h = torch.randn(taps) / taps**0.5
    return torch.zeros(n), torch.zeros(taps), torch.randn(n), torch.randn(taps), h, n, taps
