import torch
import torch.nn.functional as F

import parity

a, b, c = torch.randn(3, 8, 8, generator=torch.Generator().manual_seed(0))
suite = parity.Suite(cpp="loops.h", libtorch=False, cflags=["-O2", "-pthread"])


def tiled(a, b, c, fault):
    hidden = F.leaky_relu(a @ b, 0.1)
    mixed = hidden @ c
    return torch.tanh(mixed / 8)


for fault in ("right", "slope", "transposed", "pushed"):
    suite.function(fault, python=tiled, cpp="tiled", inputs=[(a, b, c, fault)])
suite.function(
    "doubles", python=lambda x: (x.exp() + 2).sqrt(), cpp="in_doubles", inputs=[(a.double(),)]
)
suite.function(
    "tapped",
    python=lambda x: x.tanh().cumsum(0)[-1].sin(),
    cpp="tapped_rows",
    inputs=[(a[:5, :6].clone(),)],
)
suite.function("too_many", python=torch.tanh, cpp="too_many", inputs=[(a[:2].flatten(),)])
