import torch
import torch.nn.functional as F

CPP = "resize_bilinear"


def original(out, x, planes, height, width, out_h, out_w):
    return F.interpolate(x[None], size=(out_h, out_w), mode="bilinear", align_corners=False)[0]


def inputs(planes=3, height=8, width=8, out_h=16, out_w=16):
    if min(planes, height, width, out_h, out_w) < 1:
        raise ValueError("sizes must be positive")
    x = torch.rand(planes, height, width)
    return torch.zeros(planes, out_h, out_w), x, planes, height, width, out_h, out_w
