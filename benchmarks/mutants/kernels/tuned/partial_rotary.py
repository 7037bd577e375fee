import torch

CPP = "partial_rotary"


def original(out, x, cosines, sines, tokens, heads, dim, pairs, offset):
    c, s = cosines[offset:, None], sines[offset:, None]
    low, high, rest = x[..., :pairs], x[..., pairs : 2 * pairs], x[..., 2 * pairs :]
    rotated = torch.cat([low * c - high * s, high * c + low * s, rest], dim=-1)
    return rotated.transpose(0, 1).contiguous()


def inputs(tokens=8, heads=4, dim=16, pairs=4, offset=0):
    if min(tokens, heads, dim, pairs) < 1 or offset < 0:
        raise ValueError("sizes must be positive and the offset must not be negative")
    if 2 * pairs > dim:
        raise ValueError("the rotated pairs must fit in a head")
    angles = torch.arange(offset + tokens)[:, None] * 10000.0 ** (-torch.arange(pairs) / pairs)
    out, x = torch.zeros(heads, tokens, dim), torch.randn(tokens, heads, dim)
    return out, x, angles.cos(), angles.sin(), tokens, heads, dim, pairs, offset
