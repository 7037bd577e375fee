import torch

import parity

suite = parity.Suite(cpp="kernels.h", libtorch=False)
x = torch.tensor([1.0, 2.5])
suite.function("scale", python=lambda x, n: x.mul_(2), cpp="scale", inputs=[(x, 2)])
# Rounding can make the first result NaN, so that element is unstable.
suite.function(
    "root",
    python=lambda x, n: x.copy_((x * 1.1 - 3.3000002).sqrt()),
    cpp="root",
    inputs=[(torch.tensor([3.0, 4.0]), 2)],
)
suite.function("whole", python=lambda n: -n, cpp="negated", inputs=[(3,)])
suite.function("doomed", python=lambda n: n, cpp="doomed", inputs=[(3,)])
