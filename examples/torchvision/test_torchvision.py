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
    "roi_align": (images, regions, 7, 1.0, 4, True),
    "deform_conv2d": (images, torch.randn(2, 8, 10, 12), torch.randn(5, 3, 2, 2), torch.randn(5)),
}
EXPECTED = {
    "deform_conv2d_values": "a NaN among the offsets crashes the kernel",
    "roi_align_dtype": "in float16, the kernel rounds its coordinates to float16 too",
    "roi_align_values": "our original multiplies by a matrix, which spreads a NaN over the image",
}
suite = parity.Suite(devices="cpu")
for name, arguments in CASES.items():
    for kind in ("layout", "size", "values", "dtype"):
        python, cpp = getattr(references, name), getattr(ops, name)
        case, options = f"{name}_{kind}", {"inputs": [arguments], "vary": kind}
        suite.function(case, python=python, cpp=cpp, xfail=EXPECTED.get(case), **options)
