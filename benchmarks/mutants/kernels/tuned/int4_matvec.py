import torch

CPP = "int4_matvec"


def original(out, packed, scales, x, rows, cols):
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).flatten(1)[:, :cols]
    return ((codes.to(x.dtype) - 8) * scales.repeat_interleave(32, dim=1)[:, :cols]) @ x


def inputs(rows=8, cols=64):
    if min(rows, cols) < 1:
        raise ValueError("sizes must be positive")
    packed = torch.randint(0, 256, (rows, (cols + 1) // 2), dtype=torch.uint8)
    scales = (0.1 + 0.2 * torch.rand(rows, (cols + 31) // 32)) / cols**0.5
    return torch.zeros(rows), packed, scales, torch.randn(cols), rows, cols
