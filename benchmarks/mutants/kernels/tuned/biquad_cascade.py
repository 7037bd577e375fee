import torch
import torch.nn.functional as F

CPP = "biquad_cascade"


def original(out, x, sos, frames, channels, sections):
    for b0, b1, b2, a1, a2 in sos:
        padded = F.pad(x, (0, 0, 2, 0))
        driven = b0 * padded[2:] + b1 * padded[1:-1] + b2 * padded[:-2]
        ys = [x.new_zeros(channels), x.new_zeros(channels)]
        for sample in driven:
            ys.append(sample - a1 * ys[-1] - a2 * ys[-2])
        x = torch.stack(ys[2:])
    return x


def inputs(frames=32, channels=2, sections=2):
    if min(frames, channels, sections) < 1:
        raise ValueError("sizes must be positive")
    # Stable sections whose zeros lie near their poles, as in an equaliser.
    radius, angle = 0.3 + 0.4 * torch.rand(sections), torch.pi * torch.rand(sections)
    a = torch.stack([torch.ones(sections), -2 * radius * angle.cos(), radius**2], dim=1)
    sos = torch.cat([a + 0.05 * torch.randn(sections, 3), a[:, 1:]], dim=1)
    x = torch.randn(frames, channels)
    return torch.zeros(frames, channels), x, sos, frames, channels, sections
