import torch

CPP = "yuv420_to_rgb"


def original(out, luma, chroma, height, width):
    full = chroma.repeat_interleave(2, dim=0).repeat_interleave(2, dim=1)[:height, :width]
    u, v = (full - 0.5).unbind(-1)
    rgb = [luma + 1.402 * v, luma - 0.344136 * u - 0.714136 * v, luma + 1.772 * u]
    return torch.stack(rgb, dim=-1).clamp(0, 1)


def inputs(height=8, width=16):
    if min(height, width) < 1:
        raise ValueError("sizes must be positive")
    chroma = torch.rand((height + 1) // 2, (width + 1) // 2, 2)
    return torch.zeros(height, width, 3), torch.rand(height, width), chroma, height, width
