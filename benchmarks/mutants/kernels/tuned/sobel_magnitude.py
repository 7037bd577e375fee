import torch
import torch.nn.functional as F

CPP = "sobel_magnitude"


def original(out, x, height, width, pitch):
    image = x[None, :, :width]
    image = F.pad(image, (1, 1, 0, 0), mode="reflect" if width > 1 else "replicate")
    image = F.pad(image, (0, 0, 1, 1), mode="reflect" if height > 1 else "replicate")
    across = x.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    gx, gy = F.conv2d(image[None], torch.stack([across, across.T])[:, None])[0]
    return torch.hypot(gx, gy)


def inputs(height=16, width=16, align=8):
    if min(height, width, align) < 1:
        raise ValueError("sizes must be positive")
    pitch = (width + align - 1) // align * align
    return torch.zeros(height, width), torch.rand(height, pitch), height, width, pitch
