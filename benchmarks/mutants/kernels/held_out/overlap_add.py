import torch
import torch.nn.functional as F

CPP = "overlap_add"


def original(out, x, window, frames, size, hop):
    def fold(rows):
        length = (frames - 1) * hop + size
        return F.fold(rows.T[None], (1, length), (1, size), stride=(1, hop)).flatten()

    return fold(x * window) / fold(window.square().expand(frames, size))


def inputs(frames=8, size=16, hop=8):
    if min(frames, size, hop) < 1:
        raise ValueError("sizes must be positive")
    if hop > size:
        raise ValueError("a hop longer than a frame leaves gaps")
    out = torch.zeros((frames - 1) * hop + size)
    return out, torch.randn(frames, size), torch.hamming_window(size), frames, size, hop
