import torch

CPP = "windowed_attention"


def original(out, q, k, v, tokens, kv_heads, group, dim, window):
    keys, values = k.repeat_interleave(group, dim=1), v.repeat_interleave(group, dim=1)
    scores = torch.einsum("thd,shd->hts", q, keys) / dim**0.5
    age = torch.arange(tokens)[:, None] - torch.arange(tokens)
    scores = scores.masked_fill((age < 0) | (age >= window), float("-inf"))
    return torch.einsum("hts,shd->thd", scores.softmax(-1), values).contiguous()


def inputs(tokens=16, kv_heads=2, group=2, dim=8, window=8):
    if min(tokens, kv_heads, group, dim, window) < 1:
        raise ValueError("sizes must be positive")
    q = torch.randn(tokens, kv_heads * group, dim)
    k, v = torch.randn(tokens, kv_heads, dim), torch.randn(tokens, kv_heads, dim)
    return torch.zeros(q.shape), q, k, v, tokens, kv_heads, group, dim, window
