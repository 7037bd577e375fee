"""Operators that torchvision has built, against plain Python. Run it with `make torchvision`."""

import pytest
import references
import torch

import parity

ops = pytest.importorskip("torchvision.ops")
torch.manual_seed(0)
corners = torch.rand(12, 2) * 6
boxes = torch.cat([corners, corners + 2 + torch.rand(12, 2) * 4], 1)
regions = torch.cat([torch.arange(12.0)[:, None] % 2, boxes], 1)
images = torch.randn(2, 3, 11, 13)

CASES = {
    "nms": (boxes, torch.rand(12), 0.3),
    "roi_align": (images, regions, 7, 1.0, 6, True),
    "deform_conv2d": (images, torch.randn(2, 8, 10, 12), torch.randn(5, 3, 2, 2), torch.randn(5)),
}
suite = parity.Suite(devices="cpu")
for name, arguments in CASES.items():
    for kind in ("layout", "size", "values", "dtype"):
        python, cpp = getattr(references, name), getattr(ops, name)
        suite.function(f"{name}_{kind}", python=python, cpp=cpp, inputs=[arguments], vary=kind)
