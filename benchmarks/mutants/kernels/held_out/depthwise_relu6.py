import torch
import torch.nn.functional as F

CPP = "depthwise_relu6"


def original(out, x, w, bias, height, width, channels, stride):
    planes, filters = x.permute(2, 0, 1)[None], w.permute(2, 0, 1)[:, None]
    result = F.conv2d(planes, filters, bias, stride=stride, padding=1, groups=channels)
    return F.relu6(result)[0].permute(1, 2, 0).contiguous()


def inputs(height=8, width=8, channels=16, stride=1):
    if min(height, width, channels, stride) < 1:
        raise ValueError("sizes must be positive")
    out = torch.zeros((height - 1) // stride + 1, (width - 1) // stride + 1, channels)
    x, w = torch.randn(height, width, channels), torch.randn(3, 3, channels)
    return out, x, w, torch.randn(channels), height, width, channels, stride
