import torch
import torch.nn.functional as F

CPP = "dilated_conv1d"


def original(out, x, w, bias, c_in, c_out, length, taps, stride, dilation, pad):
    return F.conv1d(x[None], w, bias, stride=stride, padding=pad, dilation=dilation)[0]


def inputs(c_in=4, c_out=4, length=32, taps=3, stride=1, dilation=1, pad=1):
    if min(c_in, c_out, length, taps, stride, dilation) < 1 or pad < 0:
        raise ValueError("sizes must be positive and the padding must not be negative")
    steps = (length + 2 * pad - dilation * (taps - 1) - 1) // stride + 1
    if steps < 1:
        raise ValueError("the filter is longer than the padded signal")
    out, x = torch.zeros(c_out, steps), torch.randn(c_in, length)
    w = torch.randn(c_out, c_in, taps) / (c_in * taps) ** 0.5
    return out, x, w, torch.randn(c_out), c_in, c_out, length, taps, stride, dilation, pad
