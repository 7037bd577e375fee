import torch
import torch.nn.functional as F

CPP = "max_pool_ceil"


def original(out, x, planes, height, width, kernel, stride):
    return F.max_pool2d(x, kernel, stride, ceil_mode=True)


def pooled_extent(size, kernel, stride):
    count = (size - kernel + stride - 1) // stride + 1
    return count - 1 if (count - 1) * stride >= size else count


def inputs(planes=2, height=16, width=16, kernel=2, stride=2):
    if min(planes, height, width, kernel, stride) < 1:
        raise ValueError("sizes must be positive")
    if kernel > min(height, width):
        raise ValueError("the window must fit in the image")
    out_h, out_w = pooled_extent(height, kernel, stride), pooled_extent(width, kernel, stride)
    x = torch.randn(planes, height, width)
    return torch.zeros(planes, out_h, out_w), x, planes, height, width, kernel, stride
