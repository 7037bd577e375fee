import torch
import torch.nn.functional as F

CPP = "polyphase_resample"


def original(out, x, h, n, taps, up, down):
    return F.conv_transpose1d(x[None, None], h[None, None], stride=up)[0, 0, ::down].contiguous()


def inputs(n=32, taps=8, up=2, down=1):
    if min(n, taps, up, down) < 1:
        raise ValueError("sizes must be positive")
    count = ((n - 1) * up + taps + down - 1) // down
    return torch.zeros(count), torch.randn(n), torch.randn(taps) / taps**0.5, n, taps, up, down
