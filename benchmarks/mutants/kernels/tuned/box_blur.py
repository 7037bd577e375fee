import torch
import torch.nn.functional as F

CPP = "box_blur"


def original(out, x, height, width, radius):
    side = 2 * radius + 1
    padded = F.pad(x[None], (radius,) * 4, mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, (side, 1), stride=1), (1, side), stride=1)[0]


def inputs(height=16, width=16, radius=2):
    if min(height, width, radius) < 1:
        raise ValueError("sizes must be positive")
    return torch.zeros(height, width), torch.rand(height, width), height, width, radius
