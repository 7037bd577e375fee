import torch
import torch.nn.functional as F

CPP = "patch_extract"


def original(out, x, channels, height, width, patch):
    padded = F.pad(x, (0, -width % patch, 0, -height % patch))
    return F.unfold(padded[None], patch, stride=patch)[0].T.contiguous()


def inputs(channels=3, height=16, width=16, patch=4):
    if min(channels, height, width, patch) < 1:
        raise ValueError("sizes must be positive")
    tokens = ((height + patch - 1) // patch) * ((width + patch - 1) // patch)
    out = torch.zeros(tokens, channels * patch * patch)
    return out, torch.randn(channels, height, width), channels, height, width, patch
