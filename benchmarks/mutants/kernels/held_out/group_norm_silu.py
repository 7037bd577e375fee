import torch
import torch.nn.functional as F

CPP = "group_norm_silu"


def original(out, x, gamma, beta, batch, groups, per_group, length, eps):
    slabs = x.reshape(batch, groups, per_group * length)
    centred = slabs - slabs.mean(-1, keepdim=True)
    normed = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps)
    return F.silu(normed.reshape(x.shape) * gamma[:, None] + beta[:, None])


def inputs(batch=2, groups=4, per_group=2, length=16):
    if min(batch, groups, per_group, length) < 1:
        raise ValueError("sizes must be positive")
    channels = groups * per_group
    x = torch.randn(batch, channels, length)
    gamma, beta = torch.randn(channels), torch.randn(channels)
    return torch.zeros(x.shape), x, gamma, beta, batch, groups, per_group, length, 1e-5
