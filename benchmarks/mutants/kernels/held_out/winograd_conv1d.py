import torch
import torch.nn.functional as F

CPP = "winograd_conv1d"


def original(out, x, w, c_in, c_out, length):
    return F.conv1d(x[None], w, padding=1)[0]


def inputs(c_in=4, c_out=4, length=32):
    if min(c_in, c_out, length) < 1:
        raise ValueError("sizes must be positive")
    w = torch.randn(c_out, c_in, 3) / (3 * c_in) ** 0.5
    return torch.zeros(c_out, length), torch.randn(c_in, length), w, c_in, c_out, length
